package ipc_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/samepage-ipc/samepage/ipc"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// exampleSession opens a private domain. Programs use ipc.Open(ipc.Config{}).
func exampleSession() (session *ipc.Session, done func()) {
	dir := must(os.MkdirTemp("", "example"))
	session = must(ipc.Open(ipc.Config{Dir: dir}))
	return session, func() {
		_ = session.Close()
		_ = os.Remove(dir)
	}
}

func Example() {
	session, done := exampleSession()
	defer done()
	ctx := context.Background()

	// These two would usually be in different processes.
	sub := must(session.DeclareSubscriber("cam/*", ipc.SubscriberConfig{Queue: ipc.FIFO(8)}))
	pub := must(session.DeclarePublisher("cam/front", ipc.PublisherConfig{}))

	loan := must(pub.Loan(ctx, 5))
	copy(loan.Bytes(), "frame")
	fmt.Println("reached", must(pub.Publish(ctx, loan)))

	sample := must(sub.Recv(ctx))
	fmt.Printf("%s #%d: %s\n", sample.Key(), sample.Sequence(), sample.Payload())
	sample.Release()
	// Output:
	// reached 1
	// cam/front #1: frame
}

func ExampleRing() {
	session, done := exampleSession()
	defer done()

	sub := must(session.DeclareSubscriber("pose", ipc.SubscriberConfig{Queue: ipc.Ring(1)}))
	pub := must(session.DeclarePublisher("pose", ipc.PublisherConfig{}))
	for _, pose := range []string{"oldest", "older", "newest"} {
		must(pub.Put(context.Background(), []byte(pose)))
	}

	sample := must(sub.TryRecv())
	defer sample.Release()
	fmt.Printf("%s, after missing %d\n", sample.Payload(), sample.Missed())
	// Output: newest, after missing 2
}

func ExampleSubscriber_Samples() {
	session, done := exampleSession()
	defer done()
	ctx := context.Background()

	sub := must(session.DeclareSubscriber("log/**", ipc.SubscriberConfig{Queue: ipc.FIFO(8), ReportEnds: true}))
	pub := must(session.DeclarePublisher("log/*", ipc.PublisherConfig{}))
	must(pub.Put(ctx, []byte("started"), ipc.WithKey("log/info")))
	must(pub.Put(ctx, []byte("on fire"), ipc.WithKey("log/error"), ipc.WithPriority(9)))
	if err := pub.End(); err != nil {
		log.Fatal(err)
	}

	for sample, err := range sub.Samples(ctx) {
		if err != nil {
			fmt.Println(err)
			break
		}
		fmt.Printf("%s: %s\n", sample.Key(), sample.Payload())
	}
	// Output:
	// log/error: on fire
	// log/info: started
	// ipc: the publisher of "log/*" ended; 0 remain
}
