package rpc_test

import (
	"testing"

	"github.com/samepage-ipc/samepage/internal/testproc"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/rpc"
)

func TestDeathIsReportedWhileTheSessionsPoolIsFull(t *testing.T) {
	const poolBytes = 8192
	f := newFixture(t)
	session := testproc.Must(ipc.Open(ipc.Config{Dir: f.dir, PoolBytes: poolBytes}))
	t.Cleanup(func() { testproc.OK(t, session.Close()) })
	f.Client = testproc.Must(rpc.NewClient(session, key, rpc.ClientConfig{}))
	defer func() { testproc.OK(t, f.Close()) }()
	idle := testproc.Must(f.open().DeclareSubscriber("other", ipc.SubscriberConfig{Queue: ipc.FIFO(1)}))
	defer func() { testproc.OK(t, idle.Close()) }()
	testproc.Must(session.Put(f.ctx, "other", make([]byte, poolBytes)))

	child := testproc.Start(t, "server", f.dir)
	child.Expect("serving")
	stream := f.send(f.ctx, "job")
	child.Expect("started job")
	child.Kill()
	_ = f.expect(stream, "part", rpc.ErrServerDied)
}
