// Command peer is Go's side of the tests across languages.
// ../../python/tests/test_languages.py describes the roles.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

const count, slot = 200, 4096

var ctx = context.Background()

func main() {
	s := testkit.Must(ipc.Open(ipc.Config{}))
	switch role := os.Args[1]; role {
	case "publish":
		publish(s)
	case "subscribe", "hold":
		subscribe(s, role == "hold")
	case "emit":
		emit(s)
	case "take":
		take(s)
	case "assign":
		assign(s)
	case "work", "stall":
		work(s, role == "stall")
	case "serve":
		serve(s)
	case "call":
		call(s)
	}
	testkit.Check(s.Close())
}

func pattern(i int) []byte { return bytes.Repeat([]byte{byte(i)}, i*37%slot) }

func elements(i int) []float32 {
	n := float32(i)
	return []float32{n, n + 1, n + 2, n + 3, n + 4, n + 5}
}

func sayAndWait(word string) {
	fmt.Println(word)
	_, _ = os.Stdin.Read(make([]byte, 1))
}

func report(received int, err error) {
	end, ok := errors.AsType[*ipc.EndError](err)
	if !ok {
		log.Fatal(err)
	}
	fmt.Println(received, end.Cause)
}

func publish(s *ipc.Session) {
	p := testkit.Must(s.DeclarePublisher("test/bytes", ipc.PublisherConfig{Slots: 4, SlotBytes: slot, Encoding: "pattern"}))
	testkit.Check(p.WaitSubscribers(ctx, 1))
	for i := range count {
		testkit.Must(p.Put(ctx, pattern(i), ipc.WithAttachment([]byte{byte(i)})))
	}
	sayAndWait("sent")
	testkit.Check(p.End())
}

func subscribe(s *ipc.Session, hold bool) {
	sub := testkit.Must(s.DeclareSubscriber("test/*", ipc.SubscriberConfig{Queue: ipc.FIFO(2), ReportEnds: true}))
	i := 0
	for sample, err := range sub.Samples(ctx) {
		if err != nil {
			report(i, err)
			return
		}
		if sample.Key() != "test/bytes" || sample.Encoding() != "pattern" ||
			!bytes.Equal(sample.Payload(), pattern(i)) || !bytes.Equal(sample.Attachment(), []byte{byte(i)}) {
			log.Fatalf("sample %d is wrong", i)
		}
		i++
		if hold {
			sayAndWait("holding")
		}
	}
}

func emit(s *ipc.Session) {
	p := testkit.Must(tensor.DeclarePublisher(s, "test/tensor", tensor.PublisherConfig{SlotBytes: 24}))
	testkit.Check(p.WaitSubscribers(ctx, 1))
	for i := range count {
		loan := testkit.Must(p.WaitLoan(ctx, tensor.Layout{DType: tensor.Float32, Shape: []int64{2, 3}}))
		copy(testkit.Must(tensor.Elements[float32](loan.Tensor())), elements(i))
		testkit.Must(p.Emit(ctx, loan, tensor.EmitOptions{FrameID: uint64(i)}))
	}
	sayAndWait("sent")
	testkit.Check(p.End())
}

func take(s *ipc.Session) {
	sub := testkit.Must(tensor.DeclareSubscriber(s, "test/*", tensor.SubscriberConfig{}))
	i := 0
	for sample, err := range sub.Samples(ctx) {
		if err != nil {
			report(i, err)
			return
		}
		t := sample.Tensor()
		if !slices.Equal(t.Shape, []int64{2, 3}) || sample.Metadata().FrameID != uint64(i) ||
			!slices.Equal(testkit.Must(tensor.Elements[float32](t)), elements(i)) {
			log.Fatalf("tensor %d is wrong", i)
		}
		i++
	}
}
