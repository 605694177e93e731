package rpc_test

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/rpc"
)

const key = "test/service"

func TestMain(m *testing.M) {
	testkit.Main(m, testkit.Roles{"server": stuckServer, "client": stuckClient})
}

// stuckServer streams one reply to a call, says that it has, and never finishes.
func stuckServer(p *testkit.Parent) error {
	session := testkit.Must(ipc.Open(ipc.Config{Dir: p.Args[0]}))
	testkit.Must(rpc.Serve(session, key, func(_ context.Context, r *rpc.Request) (ipc.Loan, error) {
		testkit.Check(r.Send(testkit.Must(r.Copy([]byte("part")))))
		p.Send("started", string(r.Payload()))
		select {}
	}, rpc.ServerConfig{Concurrency: 1}))
	p.Send("serving")
	p.ReadLine()
	return nil
}

func stuckClient(p *testkit.Parent) error {
	session := testkit.Must(ipc.Open(ipc.Config{Dir: p.Args[0]}))
	_, err := testkit.Must(rpc.NewClient(session, key, rpc.ClientConfig{})).CallBytes(context.Background(), []byte("block"))
	return err
}

// fixture is a private domain with a client. What it opens is closed when the test ends.
type fixture struct {
	*rpc.Client
	t   *testing.T
	ctx context.Context
	dir string

	// The handlers report on these.
	started chan string
	ended   chan error
	proceed chan struct{}
}

func newFixture(t *testing.T) *fixture {
	testkit.NoLeaks(t)
	f := &fixture{
		t: t, ctx: testkit.Context(t), dir: t.TempDir(),
		started: make(chan string, 64), ended: make(chan error, 64), proceed: make(chan struct{}),
	}
	f.Client = f.client(key)
	return f
}

func (f *fixture) open() *ipc.Session {
	session := testkit.Must(ipc.Open(ipc.Config{Dir: f.dir, Logger: slog.New(slog.DiscardHandler)}))
	f.t.Cleanup(func() { testkit.OK(f.t, session.Close()) })
	return session
}

func (f *fixture) client(key string) *rpc.Client {
	client := testkit.Must(rpc.NewClient(f.open(), key, rpc.ClientConfig{}))
	f.t.Cleanup(func() { testkit.OK(f.t, client.Close()) })
	return client
}

func (f *fixture) serveIn(session *ipc.Session, keyExpr string, handler rpc.Handler, cfg rpc.ServerConfig) *rpc.Server {
	server := testkit.Must(rpc.Serve(session, keyExpr, handler, cfg))
	f.t.Cleanup(func() { testkit.OK(f.t, server.Close()) })
	return server
}

func (f *fixture) serve(cfg rpc.ServerConfig) *rpc.Server {
	return f.serveIn(f.open(), key, f.obey, cfg)
}

// obey does what the request says, and otherwise echoes it.
func (f *fixture) obey(ctx context.Context, r *rpc.Request) (ipc.Loan, error) {
	switch order, rest, _ := strings.Cut(string(r.Payload()), " "); order {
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
	reply, err := f.CallBytes(f.ctx, []byte(text))
	return string(reply), err
}

func (f *fixture) echo(text string) {
	f.t.Helper()
	reply, err := f.call(text)
	testkit.OK(f.t, err)
	testkit.Equal(f.t, "reply", reply, text)
}

// send returns once the request is on its way.
func (f *fixture) send(ctx context.Context, text string) *rpc.Stream {
	loan := testkit.Must(f.Loan(ctx, len(text)))
	copy(loan.Bytes(), text)
	stream := testkit.Must(f.Stream(ctx, loan))
	f.t.Cleanup(stream.Close)
	return stream
}

// expect checks all of a stream's replies, and returns the error that ends it.
func (f *fixture) expect(stream *rpc.Stream, replies string, end error) error {
	f.t.Helper()
	var got []string
	for {
		reply, err := stream.Recv()
		if err != nil {
			testkit.Equal(f.t, "replies", strings.Join(got, " "), replies)
			if end != nil {
				testkit.Is(f.t, err, end)
			}
			return err
		}
		got = append(got, string(reply.Payload()))
		reply.Release()
	}
}
