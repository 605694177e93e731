package rpc_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/rpc"
)

const key = "test/service"

func TestMain(m *testing.M) { testkit.Main(m, nil) }

// stuckServer streams one reply to a call, says that it has, and never finishes.
var stuckServer = testkit.Role("stuck-server", func(p *testkit.Parent) error {
	session := ipctest.Join(p)
	testkit.Must(rpc.Serve(session, key, func(_ context.Context, r *rpc.Request) (ipc.Loan, error) {
		testkit.Check(r.Send(testkit.Must(r.Copy([]byte("part")))))
		p.Send("started", string(r.Payload()))
		select {}
	}, rpc.ServerConfig{Concurrency: 1}))
	p.Send("serving")
	p.ReadLine()
	return nil
})

// stuckClient makes a call whose handler blocks.
var stuckClient = testkit.Role("stuck-client", func(p *testkit.Parent) error {
	client := testkit.Must(rpc.NewClient(ipctest.Join(p), key, rpc.ClientConfig{}))
	return testkit.ErrOf(client.CallBytes(context.Background(), []byte("block")))
})

// fixture is a private domain with a client.
type fixture struct {
	*ipctest.Fixture
	client *rpc.Client

	started chan string   // gets the rest of a "block" request when its handler starts
	ended   chan error    // gets the error of a blocked handler's context
	proceed chan struct{} // is closed to let blocked handlers reply
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{
		Fixture: ipctest.New(t),
		started: make(chan string, 64),
		ended:   make(chan error, 64),
		proceed: make(chan struct{}),
	}
	f.connect(f.Open())
	return f
}

// connect makes the fixture's client a new one in that session.
func (f *fixture) connect(session *ipc.Session) {
	f.client = testkit.CloseAtEnd(f.T, testkit.Must(rpc.NewClient(session, key, rpc.ClientConfig{})))
}

func (f *fixture) serveIn(session *ipc.Session, keyExpr string, handler rpc.Handler, cfg rpc.ServerConfig) *rpc.Server {
	return testkit.CloseAtEnd(f.T, testkit.Must(rpc.Serve(session, keyExpr, handler, cfg)))
}

// serve starts a server with [fixture.handle], in a session of its own.
func (f *fixture) serve(cfg rpc.ServerConfig) *rpc.Server {
	return f.serveIn(f.Open(), key, f.handle, cfg)
}

// handle does what the first word of the request says, and otherwise echoes the request.
func (f *fixture) handle(ctx context.Context, r *rpc.Request) (ipc.Loan, error) {
	command, rest, _ := strings.Cut(string(r.Payload()), " ")
	switch command {
	case "block":
		f.started <- rest
		select {
		case <-f.proceed:
		case <-ctx.Done():
			f.ended <- ctx.Err()
			return ipc.Loan{}, ctx.Err()
		}
	case "stream":
		for word := range strings.FieldsSeq(rest) {
			if word == "fail" {
				return ipc.Loan{}, errors.New("midway")
			}
			if err := r.Send(testkit.Must(r.Copy([]byte(word)))); err != nil {
				return ipc.Loan{}, err
			}
		}
		return ipc.Loan{}, nil
	case "fail":
		testkit.Must(r.Loan(1 << 20))
		return ipc.Loan{}, errors.New(rest)
	case "panic":
		panic(rest)
	case "exit":
		runtime.Goexit()
	}
	return r.Copy(r.Payload())
}

func (f *fixture) call(text string) (string, error) {
	reply, err := f.client.CallBytes(f.Ctx, []byte(text))
	return string(reply), err
}

// echo makes a call, which must be answered with its own text.
func (f *fixture) echo(text string) {
	f.T.Helper()
	reply, err := f.call(text)
	testkit.OK(f.T, err)
	testkit.Equal(f.T, "reply", reply, text)
}

// send starts a streaming call, and returns once the request is on its way.
func (f *fixture) send(ctx context.Context, text string) *rpc.Stream {
	loan := testkit.Must(f.client.Loan(ctx, len(text)))
	copy(loan.Bytes(), text)
	stream := testkit.Must(f.client.Stream(ctx, loan))
	f.T.Cleanup(stream.Close)
	return stream
}

// expectReplies checks all of a stream's replies, and returns the error that ends it.
func (f *fixture) expectReplies(stream *rpc.Stream, replies string, end error) error {
	f.T.Helper()
	var got []string
	for {
		reply, err := stream.Recv()
		if err != nil {
			testkit.Equal(f.T, "replies", strings.Join(got, " "), replies)
			if end != nil {
				testkit.Is(f.T, err, end)
			}
			return err
		}
		got = append(got, string(reply.Payload()))
		reply.Release()
	}
}
