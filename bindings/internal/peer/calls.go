package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/rpc"
)

func serve(s *ipc.Session) {
	testkit.Must(rpc.Serve(s, "test/*", answer, rpc.ServerConfig{}))
	select {}
}

func answer(_ context.Context, r *rpc.Request) (ipc.Loan, error) {
	switch r.Key() {
	case "test/double":
		return r.Copy(bytes.Repeat(r.Payload(), 2))
	case "test/spell":
		for _, letter := range r.Payload() {
			testkit.Check(r.Send(testkit.Must(r.Copy([]byte{letter}))))
		}
		return ipc.Loan{}, nil
	case "test/hold":
		sayAndWait("holding")
	}
	return ipc.Loan{}, errors.New("refused")
}

func connect(s *ipc.Session, key string) *rpc.Client {
	c := testkit.Must(rpc.NewClient(s, key, rpc.ClientConfig{}))
	testkit.Check(c.WaitServer(ctx))
	return c
}

func expect(holds bool, what string, got any) {
	if !holds {
		log.Fatalf("expected %s, got %v", what, got)
	}
}

func call(s *ipc.Session) {
	c := connect(s, "test/double")
	for i := range count {
		expect(bytes.Equal(testkit.Must(c.CallBytes(ctx, pattern(i))), bytes.Repeat(pattern(i), 2)), "a doubled request", i)
	}

	c = connect(s, "test/spell")
	word := testkit.Must(c.Loan(ctx, 3))
	copy(word.Bytes(), "abc")
	stream := testkit.Must(c.Stream(ctx, word))
	for {
		letter, err := stream.Recv()
		if err != nil {
			expect(errors.Is(err, io.EOF), "the end", err)
			break
		}
		fmt.Println(string(letter.Payload()))
		letter.Release()
	}

	_, err := connect(s, "test/fail").CallBytes(ctx, nil)
	failure, ok := errors.AsType[*rpc.Error](err)
	expect(ok && strings.Contains(failure.Message, "refused"), "a refusal", err)

	c = connect(s, "test/hold")
	_, err = c.CallBytes(ctx, nil)
	expect(errors.Is(err, rpc.ErrServerDied), "a death", err)
	_, err = c.CallBytes(ctx, nil)
	expect(errors.Is(err, rpc.ErrNoServer), "no server", err)
}
