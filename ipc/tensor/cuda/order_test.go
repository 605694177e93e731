package cuda_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/race"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
	"github.com/samepage-ipc/samepage/ipc/tensor/cuda"
)

// moment is long enough for a stream that is not held to get on. A slow machine can
// make a test miss a fault with it, but never find one.
const moment = 20 * time.Millisecond

func (f *fixture) isHeldUp(stream tensor.Stream) {
	f.Helper()
	select {
	case <-f.reached(stream):
		f.Fatal("the stream has gone ahead")
	case <-time.After(moment):
	}
}

func (f *fixture) hasNoSlot(pub *tensor.Publisher, holder string) {
	f.Helper()
	ctx, cancel := context.WithTimeout(f.ctx, moment)
	defer cancel()
	err := testkit.ErrOf(pub.WaitLoan(ctx, frame))
	is(f, err, ipc.ErrExhausted)
	testkit.Mentions(f, err, holder)
}

func TestAConsumersStreamWaitsForALateProducer(t *testing.T) {
	onStreams(t, func(f *fixture, memory tensor.Memory) {
		sub, producer := f.subscriber(ipc.FIFO(1)), f.startProducer(memory, 1, frameBytes)
		producer.do("emit 1")
		f.warmUp(sub)
		producer.do("hold", "emit 2") // in the same slot, whose fence has passed once
		sample := f.recv(sub)
		testkit.Equal(f, "memory", sample.Metadata().Memory, memory)
		is(f, sample.Err(), tensor.ErrPending)
		f.read(f.stream, sample)
		ok(f, sample.ReleaseAfter(f.stream))
		f.isHeldUp(f.stream)

		producer.do("go")
		testkit.Equal(f, "word", f.wordAt(f.stream, f.scratch), 2)
		ok(f, sample.Err())
	})
}

func TestASlotWaitsForLateConsumers(t *testing.T) {
	for name, release := range map[string]func(tensor.Sample, tensor.Stream){
		"ReleaseAfter": func(s tensor.Sample, on tensor.Stream) { check(s.ReleaseAfter(on)) },
		"Release":      func(s tensor.Sample, _ tensor.Stream) { s.Release() },
		"another stream": func(s tensor.Sample, _ tensor.Stream) {
			check(s.ReleaseAfter(cuda.DefaultStream))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onStreams(t, func(f *fixture, memory tensor.Memory) {
				pub, sub := f.pair(memory, 1, ipc.FIFO(1))
				late := f.newStream()
				f.emit(pub, 1)
				ok(f, pub.Sync(f.ctx))
				letGo, sample := f.hold(late), f.recv(sub)
				f.read(late, sample)
				release(sample, late)
				is(f, sample.Wait(late), ipc.ErrStale)
				f.hasNoSlot(pub, "release sooner")

				letGo()
				f.emit(pub, 2)
				testkit.Equal(f, "word", f.wordAt(late, f.scratch), 1)
			})
		})
	}
}

func TestReleaseAfterNeedsNoWaitAndEachHandleHasItsOwn(t *testing.T) {
	onStreams(t, func(f *fixture, memory tensor.Memory) {
		pub, sub := f.pair(memory, 1, ipc.FIFO(1))
		f.emit(pub, 1)
		first := f.recv(sub)
		ok(f, first.Sync(f.ctx))
		second, a, b := first.Retain(), f.newStream(), f.newStream()
		testkit.Equal(f, "address", cuda.Address(second.Tensor()), cuda.Address(first.Tensor()))
		goA, goB := f.hold(a), f.hold(b)
		ok(f, errors.Join(first.ReleaseAfter(a), second.ReleaseAfter(b)))
		goA()
		ok(f, f.gpu.Synchronize(a))
		f.hasNoSlot(pub, "release sooner")
		goB()
		testkit.Must(pub.WaitLoan(f.ctx, frame)).Discard()
	})
}

// Were it lent again, the late write would land on the next tensor.
func TestASlotWaitsForItsOwnLateWrite(t *testing.T) {
	for name, leave := range map[string]func(*fixture, *tensor.Publisher, *tensor.Subscriber, tensor.Loan){
		"discarded": func(_ *fixture, _ *tensor.Publisher, _ *tensor.Subscriber, l tensor.Loan) { l.Discard() },
		"released unread": func(f *fixture, pub *tensor.Publisher, sub *tensor.Subscriber, l tensor.Loan) {
			testkit.Must(pub.Emit(f.ctx, l, plain))
			f.recv(sub).Release()
		},
		"in a ring": func(f *fixture, pub *tensor.Publisher, sub *tensor.Subscriber, l tensor.Loan) {
			testkit.Must(pub.Emit(f.ctx, l, plain))
			f.hasNoSlot(pub, "still writing")
			testkit.Equal(f, "evicted in vain", sub.Stats().Missed, 0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onStreams(t, func(f *fixture, memory tensor.Memory) {
				pub, sub := f.pair(memory, 1, ipc.Ring(1))
				letGo, loan := f.hold(f.stream), testkit.Must(pub.Loan(frame))
				f.fill(f.stream, loan.Tensor(), 1)
				ok(f, loan.Commit(f.stream))
				leave(f, pub, sub, loan)
				f.hasNoSlot(pub, "still writing")

				letGo()
				ok(f, f.gpu.Synchronize(f.stream))
				testkit.Must(pub.Loan(frame)).Discard() // with no wait
			})
		})
	}
}

func TestTheHostReadsPinnedMemoryOnlyOnceItIsWritten(t *testing.T) {
	f := newFixture(t)
	pub, sub := f.pair(tensor.Pinned, 2, ipc.FIFO(1))
	tool := f.domain.SubscriberIn(f.session, key, ipc.SubscriberConfig{})
	letGo := f.hold(f.stream)
	f.emit(pub, 7)
	sample, raw := f.recv(sub), testkit.Must(tool.Recv(f.ctx))
	defer raw.Release()

	ended, cancel := context.WithCancel(f.ctx)
	cancel()
	for _, err := range []error{sample.Sync(ended), testkit.ErrOf(tensor.Export(ended, raw))} {
		is(t, err, tensor.ErrPending)
		is(t, err, context.Canceled)
	}
	early, _, err := tensor.Decode(raw)
	ok(t, err)
	testkit.Equal(t, "bytes that Decode shows", len(early.Data), 0)

	time.AfterFunc(moment, letGo)
	testkit.Equal(t, "word", wordOf(sample.Tensor().Data), 7)

	// What a tool forwards is a host tensor.
	exported := testkit.Must(tensor.Export(f.ctx, raw))
	testkit.Must(f.session.Put(f.ctx, key, raw.Payload(), ipc.WithEncoding(tensor.Encoding), ipc.WithAttachment(exported)))
	forwarded := f.recv(sub)
	testkit.Equal(t, "memory", forwarded.Metadata().Memory, tensor.Host)
	testkit.Equal(t, "word", wordOf(forwarded.Tensor().Data), 7)

	testkit.Must(f.session.Put(f.ctx, key, raw.Payload(), ipc.WithEncoding(tensor.Encoding), ipc.WithAttachment(raw.Attachment())))
	err = testkit.ErrOf(sub.Recv(f.ctx))
	is(t, err, ipc.ErrIncompatible)
	testkit.Mentions(t, err, "tensor.Export")
}

func TestThePinnedPoolTakesTheHostsWritesWithNoCommit(t *testing.T) {
	f := newFixture(t)
	pub, sub := f.pair(tensor.Pinned, 1, ipc.FIFO(1))
	loan := testkit.Must(pub.Loan(frame))
	for i := range words {
		testkit.Must(tensor.Elements[uint32](loan.Tensor()))[i] = 5
	}
	testkit.Must(pub.Emit(f.ctx, loan, plain))
	sample := f.recv(sub)
	ok(t, sample.Err())
	f.read(f.stream, sample)
	testkit.Equal(t, "word", f.wordAt(f.stream, f.scratch), 5)
}

func TestMisusedStreamsAreRefused(t *testing.T) {
	f := newFixture(t)
	pub, sub := f.pair(tensor.Device, 2, ipc.FIFO(1))
	refused := func(err error, cause string) {
		t.Helper()
		is(t, err, ipc.ErrInvalid)
		testkit.Mentions(t, err, key, cause)
	}
	refused(testkit.ErrOf(pub.Emit(f.ctx, testkit.Must(pub.Loan(frame)), plain)), "not committed")

	loan := testkit.Must(pub.Loan(frame))
	refused(loan.Commit(0), "cuda.DefaultStream")
	f.gpu.Capture(f.stream, func() { refused(loan.Commit(f.stream), "captured") })
	ok(t, loan.Commit(cuda.DefaultStream))
	refused(loan.Commit(f.stream), "committed already")
	testkit.Must(pub.Emit(f.ctx, loan, plain))
	is(t, loan.Commit(f.stream), ipc.ErrStale)

	sample := f.recv(sub)
	testkit.Equal(t, "sequence", sample.Metadata().Sequence, 2)
	refused(sample.Wait(0), "cuda.DefaultStream")
	refused(sample.ReleaseAfter(0), "cuda.DefaultStream")
	testkit.Equal(t, "held", sub.Stats().Held, 1)

	f.needTwoGPUs()
	foreign := testkit.Must(testkit.Must(cuda.Open(1)).NewStream())
	refused(sample.Wait(foreign), "another device")
	loan = testkit.Must(pub.WaitLoan(f.ctx, frame))
	defer loan.Discard()
	refused(loan.Commit(foreign), "another device")
}

func TestGoroutinesShareHandlesAndLeaveTheirThreadsAsTheyWere(t *testing.T) {
	const workers, each = 4, 100
	f := newFixture(t)
	pub, sub := f.pair(tensor.Device, 4, ipc.FIFO(2))
	var (
		all  sync.WaitGroup
		seen sync.Map
	)
	for w := range workers {
		out, in := *f.station, f.newStream()
		out.stream = f.newStream()
		all.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			for i := range each {
				out.emit(pub, uint32(w*each+i))
			}
			if cuda.CurrentContext() != 0 {
				t.Error("a context has been left current")
			}
		})
		all.Go(func() {
			for range each {
				sample := testkit.Must(sub.Recv(f.ctx))
				check(sample.Wait(in))
				word := f.wordAt(in, sample.Tensor().DevicePtr)
				if _, twice := seen.LoadOrStore(word, true); twice || uint64(word) != sample.Metadata().FrameID {
					t.Errorf("frame %d holds %d", sample.Metadata().FrameID, word)
				}
				sample.Release()
			}
		})
	}
	all.Wait()
}

func TestAHandOverAllocatesNothing(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector empties sync.Pools at random")
	}
	onStreams(t, func(f *fixture, memory tensor.Memory) {
		pub, sub := f.pair(memory, 4, ipc.FIFO(1))
		testkit.Equal(f, "allocations", testing.AllocsPerRun(500, func() {
			f.emit(pub, 1)
			sample := testkit.Must(sub.Recv(f.ctx))
			f.read(f.stream, sample)
			check(sample.ReleaseAfter(f.stream))
			check(f.gpu.Synchronize(f.stream))
		}), 0)
	})
}
