package tensor_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func Example() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "domain"))
	defer func() { _ = os.RemoveAll(dir) }()
	session := must(ipc.Open(ipc.Config{Dir: dir}))
	defer func() { _ = session.Close() }()

	sub := must(tensor.DeclareSubscriber(session, "lidar/*", tensor.SubscriberConfig{}))
	pub := must(tensor.DeclarePublisher(session, "lidar/top", tensor.PublisherConfig{SlotBytes: 4096, Clock: "ptp"}))

	loan := must(pub.Loan(tensor.Layout{DType: tensor.Float32, Shape: []int64{2, 3}}))
	points := must(tensor.Elements[float32](loan.Tensor()))
	for i := range points {
		points[i] = float32(i) / 2
	}
	must(pub.EmitCaptured(ctx, loan, 1500, tensor.EmitOptions{}))

	sample := must(sub.Recv(ctx))
	defer sample.Release()
	t := sample.Tensor()
	fmt.Println(sample.Key(), t.Layout, must(tensor.Elements[float32](t)), sample.Metadata().Capture)
	// Output: lidar/top float32[2 3] [0 0.5 1 1.5 2 2.5] {ptp 1500}
}
