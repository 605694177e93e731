package main

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/rpc"
)

func TestCall(t *testing.T) {
	d := newTestDomain(t)
	d.start("call", "k", "a").finish(1, "start one, or wait for one with WaitServer")
	d.start("call").finish(2, "for usage.")
	d.start("call", "k/*", "a").finish(2, "for usage.")

	early := d.start("call", "k", "a b\x1b", "--wait")
	server := testkit.Must(rpc.Serve(d.Session, "k", func(ctx context.Context, r *rpc.Request) (ipc.Loan, error) {
		for word := range strings.FieldsSeq(string(r.Payload())) {
			switch word {
			case "fail":
				return ipc.Loan{}, errors.New("as asked")
			case "hang":
				<-ctx.Done()
			}
			if err := r.Send(testkit.Must(r.Copy([]byte(word)))); err != nil {
				return ipc.Loan{}, err
			}
		}
		return ipc.Loan{}, nil
	}, rpc.ServerConfig{}))
	t.Cleanup(func() { testkit.OK(t, server.Close()) })
	testkit.Equal(t, "replies", early.rest(), "a\nb\\x1b\n")
	early.finish(0, "")

	piped, long := d.start("call", "k", "--raw"), strings.Repeat("x", 100_001)
	testkit.Must(piped.input.Write([]byte(long + " \x1b")))
	testkit.OK(t, piped.input.Close())
	testkit.Equal(t, "raw replies", piped.rest(), long+"\x1b")
	piped.finish(0, "")

	d.start("call", "k", "fail").finish(1, `the handler of "k" failed: as asked`)
	d.start("call", "k", "hang", "--timeout", "50ms").finish(1, "context deadline exceeded")
}
