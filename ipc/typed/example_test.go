package typed_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/typed"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func Example() {
	type Pose struct{ X, Y, Heading float64 }

	dir := must(os.MkdirTemp("", "example")) // programs leave Dir empty
	defer func() { _ = os.RemoveAll(dir) }()
	session := must(ipc.Open(ipc.Config{Dir: dir}))
	defer func() { _ = session.Close() }()
	ctx := context.Background()

	// These two would usually be in different processes.
	sub := must(typed.DeclareSubscriber[Pose](session, "robot/pose", ipc.SubscriberConfig{}))
	pub := must(typed.DeclarePublisher[Pose](session, "robot/pose", ipc.PublisherConfig{}))

	one := must(pub.Loan(ctx))
	*one.Value() = Pose{X: 1, Y: 2, Heading: 90}
	must(pub.Publish(ctx, one))

	path := must(pub.LoanSlice(ctx, 2))
	for i := range path.Values() {
		path.Values()[i] = Pose{X: float64(i)}
	}
	must(pub.Publish(ctx, path))

	sample := must(sub.Recv(ctx))
	fmt.Println(sample.Value().Heading)
	sample.Release()

	sample = must(sub.Recv(ctx))
	fmt.Println(sample.Values())
	sample.Release()
	// Output:
	// 90
	// [{0 0 0} {1 0 0}]
}

func ExampleEncoding() {
	type Reading struct {
		Value float64
		Unit  string
	}
	_, err := typed.Encoding[Reading]()
	fmt.Println(err)
	// Output:
	// ipc: invalid argument: typed_test.Reading.Unit has type string, which holds a pointer; use numbers, and arrays and structs of them
}
