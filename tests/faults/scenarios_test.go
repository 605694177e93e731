//go:build faults

package faults

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit/oracle"
	"github.com/samepage-ipc/samepage/ipc"
)

// scenario is what a victim does. The script opens the session, which is closed for it.
type scenario struct {
	// slowQueue is the queue of a survivor that reads only once it is asked to
	// "catch up", or the victim has been signalled. The default is Ring(2).
	slowQueue ipc.Queue
	// blocks says that the victim has a FIFO which publishers may have to wait for.
	blocks bool
	script func(v *victim)
	// extraSurvivors, if set, starts survivors that only this scenario has. They answer the
	// requests that they know, and are checked once the victim is gone.
	extraSurvivors func(t *testing.T, s *survivors) (answer func(request string) bool, afterwards func())
}

var scenarios = map[string]scenario{}

// add registers a scenario. Call it from a package-level declaration.
func add(name string, s scenario) bool {
	if _, taken := scenarios[name]; taken {
		panic("two scenarios are named " + name)
	}
	scenarios[name] = s
	return true
}

var plain oracle.Message

var _ = add("publisher", scenario{script: func(v *victim) {
	v.ask("leave a dead entry")
	v.arm()
	v.open()
	v.ask("fall asleep")
	pub := v.publisher(ipc.PublisherConfig{})
	v.publish(pub, 1, plain)
	check(pub.End())
}})

var _ = add("stream", scenario{script: func(v *victim) {
	v.open()
	pub := v.publisher(ipc.PublisherConfig{})
	spare := make([]ipc.Loan, 16) // so that buffers are free whenever subscribers release
	for _, loan := range spare[:must(pub.LoanBatch(context.Background(), oracle.MinSize, spare))] {
		loan.Discard()
	}
	v.publish(pub, 3, plain)
	v.ask("fall asleep")
	v.arm()
	v.publish(pub, 1, plain)
	v.publish(pub, 1, oracle.Message{Batch: 5, Attachment: []byte("shared")})
	v.publish(pub, 2, oracle.Message{Size: 64 << 10, Priority: 1, Attachment: []byte("attached")})
	check(v.writer.Put(context.Background(), v.session, plain))
}})

var _ = add("eviction", scenario{slowQueue: ipc.Ring(64), script: func(v *victim) {
	v.open()
	pub := v.publisher(ipc.PublisherConfig{Slots: 8, SlotBytes: oracle.MinSize})
	v.publish(pub, 8, plain)
	v.arm()
	v.publish(pub, 4, plain)
}})

var _ = add("exhaustion", scenario{slowQueue: ipc.FIFO(64), script: func(v *victim) {
	v.open()
	pub := v.publisher(ipc.PublisherConfig{Slots: 8, SlotBytes: oracle.MinSize, Exclusive: true})
	v.publish(pub, 8, plain)
	v.arm()
	v.on("loan/waiting", func() { v.ask("catch up") })
	v.publish(pub, 4, plain)
}})

var _ = add("rendezvous", scenario{slowQueue: ipc.FIFO(0), script: func(v *victim) {
	v.open()
	pub := v.publisher(ipc.PublisherConfig{})
	v.arm()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	v.on("publish/offered", cancel)
	allow(v.writer.Publish(ctx, pub, plain), ipc.ErrPartial)
	v.on("wait/armed", func() { v.ask("catch up") })
	v.publish(pub, 1, plain)
}})

var _ = add("subscriber", scenario{script: func(v *victim) {
	v.open()
	v.arm()
	r := v.subscriber(ipc.FIFO(16), true)
	v.ask("publish", "flush")
	v.receive(r, 0)
	check(r.Finish())
	v.onceAsleep("publish")
	v.receive(r, 0)
	v.ask("publish", "flush")
	check(r.Audit())
	check(r.Subscriber.Close())
	check(r.Release(0))
}})

var _ = add("ring", scenario{script: func(v *victim) {
	v.open()
	r := v.subscriber(ipc.Ring(3), false)
	pub := v.publisher(ipc.PublisherConfig{})
	v.publish(pub, 3, plain)
	v.ask("publish", "publish", "flush")
	v.arm()
	v.receive(r, 2)
	check(r.Finish())
	check(r.Subscriber.Drain())
	allow(r.Finish(), ipc.ErrDisconnected)
}})

var _ = add("blocker", scenario{blocks: true, script: func(v *victim) {
	v.open()
	r := v.subscriber(ipc.FIFO(1), true)
	v.ask("publish", "flush", "publish", "fall asleep in a publish")
	v.arm()
	v.receive(r, 0)
	v.receive(r, 0)
	v.ask("publish", "publish")
	check(r.Audit())
	check(r.Release(0))
}})

var _ = add("compaction", scenario{script: func(v *victim) {
	v.open()
	r := v.subscriber(ipc.FIFO(16), true)
	v.on("compact/created", v.arm)
	compacted := false
	v.on("compact/renamed", func() { compacted = true })
	for !compacted {
		check(r.Subscriber.Add("other"))
		check(r.Subscriber.Remove("other"))
	}
	v.ask("publish", "flush")
	check(r.Finish())
}})

// Nobody is promised to find a session while its entry is gone, so this one stays
// off the oracle's key until it is back.
var _ = add("reentry", scenario{script: func(v *victim) {
	sockets := func() []string { return must(filepath.Glob(filepath.Join(v.dir, "*.session", "socket"))) }
	others := sockets()
	v.open()
	must(v.session.DeclareSubscriber("other", ipc.SubscriberConfig{}))
	own := slices.DeleteFunc(sockets(), func(path string) bool { return slices.Contains(others, path) })
	v.arm()
	check(os.Remove(own[0]))
	r := v.subscriber(ipc.FIFO(16), true)
	v.ask("publish", "flush")
	check(r.Finish())
}})
