package rpc_test

import (
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/rpc"
)

func TestDeathIsReportedWhileTheSessionsPoolIsFull(t *testing.T) {
	const poolBytes = 8192
	f := newFixture(t)
	session := testkit.Must(ipc.Open(ipc.Config{Dir: f.dir, PoolBytes: poolBytes}))
	t.Cleanup(func() { testkit.OK(t, session.Close()) })
	f.Client = testkit.Must(rpc.NewClient(session, key, rpc.ClientConfig{}))
	defer func() { testkit.OK(t, f.Close()) }()
	idle := testkit.Must(f.open().DeclareSubscriber("other", ipc.SubscriberConfig{Queue: ipc.FIFO(1)}))
	defer func() { testkit.OK(t, idle.Close()) }()
	testkit.Must(session.Put(f.ctx, "other", make([]byte, poolBytes)))

	child := testkit.Start(t, "server", f.dir)
	child.Expect("serving")
	stream := f.send(f.ctx, "job")
	child.Expect("started job")
	child.Kill()
	_ = f.expect(stream, "part", rpc.ErrServerDied)
}
