package scripts

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/rpc"
	"github.com/samepage-ipc/samepage/ipc/typed"
)

// peerMain is the program "script-peer NAME ROLE KEY [FLAGS]", a session for scripts to
// inspect. It declares the endpoint of its role, prints a line, and lives until its input
// closes. Meanwhile it repeats its role's step -count times.
func peerMain() {
	name, role, key := os.Args[1], os.Args[2], os.Args[3]
	flags := flag.NewFlagSet(role, flag.ExitOnError)
	count := flags.Int("count", 0, "how many samples to publish or receive")
	size := flags.Int("size", 4096, "the size of each sample")
	fifo := flags.Int("fifo", 4, "the capacity of a subscriber's queue")
	testkit.Check(flags.Parse(os.Args[4:]))

	ctx := context.Background()
	session := testkit.Must(ipc.Open(ipc.Config{Name: name}))
	smallPool := ipc.PublisherConfig{PoolBytes: 1 << 20}
	queue := ipctest.FIFO(*fifo)
	step := func() {}
	switch role {
	case "publish":
		pub := testkit.Must(session.DeclarePublisher(key, smallPool))
		step = func() { testkit.Must(pub.Put(ctx, make([]byte, *size))) }
	case "camera": // it cannot wait for memory, and loses the frame instead
		pub := testkit.Must(session.DeclarePublisher(key, smallPool))
		step = func() {
			if loan, err := pub.TryLoan(*size); err == nil {
				testkit.Must(pub.Publish(ctx, loan))
			}
		}
	case "serve":
		handler := func(context.Context, *rpc.Request) (ipc.Loan, error) { return ipc.Loan{}, nil }
		testkit.Must(rpc.Serve(session, key, handler, rpc.ServerConfig{}))
	case "read":
		sub := testkit.Must(session.DeclareSubscriber(key, queue))
		step = func() { testkit.Must(sub.Recv(ctx)).Release() }
	case "hoard": // it never releases a sample
		sub := testkit.Must(session.DeclareSubscriber(key, queue))
		step = func() { testkit.Must(sub.Recv(ctx)) }
	case "publish-floats":
		testkit.Must(typed.DeclarePublisher[float32](session, key, ipc.PublisherConfig{}))
	case "read-floats":
		testkit.Must(typed.DeclareSubscriber[float32](session, key, queue))
	case "read-integers":
		testkit.Must(typed.DeclareSubscriber[int32](session, key, queue))
	default:
		testkit.Check(fmt.Errorf("no role %q", role))
	}
	go func() {
		for range *count {
			step()
		}
	}()
	fmt.Println("ready")
	testkit.Must(io.Copy(io.Discard, os.Stdin))
}
