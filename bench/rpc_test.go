package bench

import (
	"context"
	"net"
	netrpc "net/rpc"
	"path/filepath"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/rpc"
)

// Echo is the service behind net/rpc.
type Echo struct{}

func (Echo) Echo(request []byte, reply *[]byte) error {
	*reply = request
	return nil
}

// echoServer answers through both libraries, with a reply of the request's size.
func echoServer(p *testkit.Parent) error {
	must(rpc.Serve(ipctest.Join(p), key, func(_ context.Context, r *rpc.Request) (ipc.Loan, error) {
		reply, err := r.Loan(len(r.Payload()))
		if err == nil {
			copy(reply.Bytes()[:small], r.Payload())
		}
		return reply, err
	}, rpc.ServerConfig{}))
	testkit.Check(netrpc.Register(Echo{}))
	listener := must(net.Listen("unix", p.Args[1]))
	p.Send("serving")
	netrpc.Accept(listener)
	return nil
}

func startEchoServer(b *testing.B) (client *rpc.Client, socket string) {
	f := ipctest.NewUnchecked(b)
	socket = filepath.Join(b.TempDir(), "socket")
	f.Start("echo server", socket).Expect("serving")
	return must(rpc.NewClient(f.Open(), key, rpc.ClientConfig{})), socket
}

// calls touches the first 64 bytes of each request and reply.
func calls(client *rpc.Client, size int) work {
	return func(n int) {
		for i := range n {
			request := must(client.Loan(ctx, size))
			request.Bytes()[0] = byte(i)
			reply := must(client.Call(ctx, request))
			verify(len(reply.Payload()) == size && reply.Payload()[0] == byte(i))
			reply.Release()
		}
	}
}

// BenchmarkCall calls another process. The baseline of 64B is net/rpc over a Unix
// socket, and that of 4MiB is a call of 64 bytes.
func BenchmarkCall(b *testing.B) {
	b.Run("64B", func(b *testing.B) {
		client, socket := startEchoServer(b)
		peer := must(netrpc.Dial("unix", socket))
		request := make([]byte, small)
		testkit.CloseAtEnd(b, peer)
		compare(b, calls(client, small), func(n int) {
			var reply []byte
			for i := range n {
				request[0] = byte(i)
				testkit.Check(peer.Call("Echo.Echo", request, &reply))
				verify(reply[0] == byte(i))
			}
		})
	})
	b.Run("4MiB", func(b *testing.B) {
		client, _ := startEchoServer(b)
		compare(b, calls(client, 4<<20), calls(client, small))
	})
}
