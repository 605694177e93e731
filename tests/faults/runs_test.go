//go:build faults

package faults

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/fifo"
	"github.com/samepage-ipc/samepage/internal/barrier"
	"github.com/samepage-ipc/samepage/internal/race"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/oracle"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/shm"
)

// The victim has a subscriber of its own that never sleeps, so that one link becomes unfenced.
var _ = add("unfenced", scenario{script: func(v *victim) {
	v.open()
	r := v.subscriber(ipc.Ring(2), false)
	pub := v.publisher(ipc.PublisherConfig{})
	for !race.Enabled && !barrier.Available() {
		time.Sleep(time.Millisecond)
	}
	v.publish(pub, 1000, plain)
	v.arm()
	v.publish(pub, 100, plain)
	check(r.Subscriber.Drain())
	allow(r.Finish(), ipc.ErrDisconnected)
}})

var _ = add("frames", scenario{script: func(v *victim) {
	v.open()
	pub := v.publisher(ipc.PublisherConfig{Slots: 16, SlotBytes: 64 << 10})
	v.publish(pub, 2, oracle.Message{Size: 64 << 10})
	v.arm()
	v.publish(pub, 2, oracle.Message{Size: 64 << 10})
}})

var _ = add("run", scenario{script: func(v *victim) {
	v.open()
	r := v.subscriber(ipc.FIFO(16), true)
	v.ask("publish", "publish", "publish", "publish", "publish", "publish", "flush")
	r.Subscriber.Stats() // accepts the link, which would otherwise end the run
	v.arm()
	v.receive(r, 0)
	v.receive(r, 0)
	v.receive(r, 4)
	check(r.Release(0))
}})

// The victim's own subscriber drains between a publish's last look at the generation and its push.
var _ = add("refusal", scenario{script: func(v *victim) {
	v.open()
	pub := must(v.session.DeclarePublisher("other", ipc.PublisherConfig{}))
	other := must(ipc.Open(ipc.Config{Dir: v.dir}))
	sub := must(other.DeclareSubscriber("other", ipc.SubscriberConfig{}))
	must(pub.TryPublish(must(pub.TryLoan(1))))
	must(sub.TryRecv()).Release()
	v.on("publish/staged", func() {
		check(sub.Drain())
		_, err := sub.TryRecv()
		allow(err, ipc.ErrDisconnected)
		v.arm()
	})
	if reached := must(pub.TryPublish(must(pub.TryLoan(8192)))); reached != 0 {
		check(errors.New("a push after the drain's end was counted"))
	}
	if pub.Stats().BytesInUse != 0 {
		check(errors.New("a refused sample is still owed"))
	}
	check(other.Close())
}})

const queueEntries = 4

var queueFormat = shm.Format{Name: "faults/queue", Version: 1}

// The victim uses package fifo alone, whose atomic commit and seal are not on ipc's path.
var _ = add("queue", scenario{extraSurvivors: checkQueue, script: func(v *victim) {
	v.open()
	segment := must(shm.Open(filepath.Join(v.dir, "queue"), queueFormat, shm.ReadWrite))
	producer := must(fifo.NewProducer[int](segment.Bytes()))
	consumer := must(fifo.NewConsumer[int](segment.Bytes()))
	v.arm()
	for i := range queueEntries {
		*producer.Stage() = i
	}
	check(producer.Commit())
	for range queueEntries {
		must(consumer.TryPop())
	}
	consumer.Seal()
	check(segment.Close())
	check(must(shm.Create(filepath.Join(v.dir, "named", "segment"), queueFormat, 1, 0o600)).Close())
}})

// checkQueue checks that the victim's batch and named segment are whole or absent, and that a seal is final.
func checkQueue(t *testing.T, s *survivors) (answer func(string) bool, afterwards func()) {
	path := filepath.Join(s.Dir, "queue")
	segment := must(shm.Create(path, queueFormat, fifo.Size[int](queueEntries), 0o600))
	testkit.OK(t, fifo.Init[int](segment.Bytes(), queueEntries))
	named := filepath.Join(s.Dir, "named")
	testkit.OK(t, os.Mkdir(named, 0o700))
	return func(string) bool { return false }, func() {
		defer func() { testkit.OK(t, errors.Join(segment.Close(), os.Remove(path), os.RemoveAll(named))) }()
		if _, err := shm.Describe(filepath.Join(named, "segment")); !errors.Is(err, os.ErrNotExist) {
			testkit.OK(t, err)
		}
		producer := must(fifo.NewProducer[int](segment.Bytes()))
		consumer := must(fifo.NewConsumer[int](segment.Bytes()))
		taken, committed := producer.Cursors()
		testkit.Equal(t, "part of a batch", committed%queueEntries, 0)
		for i := taken; i < committed; i++ {
			testkit.Equal(t, "entry", must(consumer.TryPop()), int(i))
		}
		testkit.Equal(t, "refused, as the victim had sealed it", errors.Is(producer.TryPush(0), fifo.ErrClosed), taken == queueEntries)
	}
}
