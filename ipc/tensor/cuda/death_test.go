package cuda_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

// largeSlot makes a pool stand out from what else the driver allocates.
const largeSlot = 128 << 20

// expectMemoryBack checks that the GPU's memory has returned, once the test's other clean-ups have run.
func (f *fixture) expectMemoryBack() (taken func() int) {
	before := testkit.Must(f.gpu.FreeBytes())
	taken = func() int { return before - testkit.Must(f.gpu.FreeBytes()) }
	f.Cleanup(func() { testkit.Eventually(f, func() bool { return taken() < largeSlot/2 }) })
	return taken
}

func TestADeadProducerHoldsUpNoStream(t *testing.T) {
	for name, before := range map[string]func(*fixture, child){
		"killed":                           func(*fixture, child) {},
		"killed after it closed":           func(_ *fixture, producer child) { producer.do("leave") },
		"killed after the consumer closed": func(f *fixture, _ child) { ok(f, f.session.Close()) },
	} {
		t.Run(name, func(t *testing.T) {
			onStreams(t, func(f *fixture, memory tensor.Memory) {
				sub, producer := f.subscriber(ipc.FIFO(8)), f.startProducer(memory, 8, frameBytes)
				producer.do("emit 0")
				f.warmUp(sub)
				producer.do("emit 1", "sync", "hold", "emit 2", "emit 3", "emit 4")
				whole, released, held := f.recv(sub), f.recv(sub), f.recv(sub)
				f.read(f.stream, released)
				released.Release()
				f.read(f.stream, held)
				before(f, producer)

				producer.Stop()
				f.isHeldUp(f.stream) // paused is not dead
				is(f, held.Err(), tensor.ErrPending)
				producer.Kill()
				ok(f, f.gpu.Synchronize(f.stream))
				is(f, released.Err(), tensor.ErrAbandoned)
				is(f, held.Err(), tensor.ErrAbandoned)
				queued := f.recv(sub)
				is(f, queued.Sync(f.ctx), tensor.ErrAbandoned)
				err := queued.Wait(f.stream)
				is(f, err, tensor.ErrAbandoned)
				testkit.Mentions(f, err, key, "died")
				testkit.Equal(f, "bytes on show", len(queued.Tensor().Data), 0)

				f.read(f.stream, whole)
				testkit.Equal(f, "word", f.wordAt(f.stream, f.scratch), 1)
				ok(f, whole.Err())
				is(f, testkit.ErrOf(sub.Recv(f.ctx)), ipc.ErrDisconnected)
			})
		})
	}
}

func TestAPoolFirstMappedAfterItsProducerDied(t *testing.T) {
	f := newFixture(t)
	taken := f.expectMemoryBack()
	sub, producer := f.subscriber(ipc.FIFO(8)), f.startProducer(tensor.Device, 2, largeSlot)
	producer.do("emit 1", "sync", "hold", "emit 2")
	producer.Kill()

	whole, torn := f.recv(sub), f.recv(sub)
	f.read(f.stream, whole)
	testkit.Equal(t, "word", f.wordAt(f.stream, f.scratch), 1)
	is(t, torn.Sync(f.ctx), tensor.ErrAbandoned)
	if taken() < largeSlot {
		t.Errorf("the pool is held, and takes only %d bytes", taken())
	}

	// The verdicts outlast the pool, which goes with the subscriber still open.
	whole.Release()
	torn.Release()
	is(t, testkit.ErrOf(sub.Recv(f.ctx)), ipc.ErrDisconnected)
	testkit.Eventually(t, func() bool { return taken() < largeSlot/2 })
	ok(t, whole.Err())
	is(t, torn.Err(), tensor.ErrAbandoned)
}

func TestClosingWaitsForTheLastWriteSoThatTheProducerMayExit(t *testing.T) {
	for command, end := range map[string]error{"end": io.EOF, "close": ipc.ErrDisconnected, "quit": ipc.ErrDisconnected} {
		t.Run(command, func(t *testing.T) {
			onStreams(t, func(f *fixture, memory tensor.Memory) {
				sub, producer := f.subscriber(ipc.FIFO(8)), f.startProducer(memory, 2, frameBytes)
				producer.do("hold", "emit 9", command)
				producer.Send("exit")
				producer.Finish()
				sample := f.recv(sub)
				ok(f, sample.Err())
				f.read(f.stream, sample)
				testkit.Equal(f, "word", f.wordAt(f.stream, f.scratch), 9)
				is(f, testkit.ErrOf(sub.Recv(f.ctx)), end)
			})
		})
	}
}

func TestAProducerThatExecsHoldsUpNoStream(t *testing.T) {
	f := newFixture(t)
	sub, producer := f.subscriber(ipc.FIFO(8)), f.startProducer(tensor.Device, 2, frameBytes)
	producer.do("hold", "emit 1")
	sample := f.recv(sub)
	ok(t, sample.Wait(f.stream))
	producer.do("exec")
	is(t, sample.Sync(f.ctx), tensor.ErrAbandoned)
	for fd := range 64 {
		name, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", producer.Pid(), fd))
		testkit.Equal(t, "whether the new program has "+name, strings.Contains(name, "memfd"), false)
	}
}

func TestAForkedChildKeepsNoDeadProducerAlive(t *testing.T) {
	f := newFixture(t)
	sub, producer := f.subscriber(ipc.FIFO(8)), f.startProducer(tensor.Device, 2, frameBytes)
	producer.do("hold", "emit 1")
	sample := f.recv(sub)
	pipes := 0
	for fd := 3; fd < 256; fd++ { // as a child would
		path := fmt.Sprintf("/proc/%d/fd/%d", producer.Pid(), fd)
		if name, _ := os.Readlink(path); strings.HasPrefix(name, "pipe:") {
			pipe := testkit.Must(os.OpenFile(path, os.O_RDWR, 0))
			t.Cleanup(func() { ok(t, pipe.Close()) })
			pipes++
		}
	}
	testkit.Equal(t, "whether it has a pipe", pipes > 0, true)
	producer.Kill()
	is(t, sample.Sync(f.ctx), tensor.ErrAbandoned)
}

func TestAPoolOutlastsItsSessionUntilStreamsHaveFinished(t *testing.T) {
	onStreams(t, func(f *fixture, memory tensor.Memory) {
		f.expectMemoryBack()
		pub := testkit.Must(tensor.DeclarePublisher(f.session, key, tensor.PublisherConfig{Memory: memory, Slots: 2, SlotBytes: largeSlot}))
		sub := f.subscriber(ipc.FIFO(8))
		f.emit(pub, 0)
		f.warmUp(sub)
		late := f.newStream()
		goProducer, goConsumer := f.hold(f.stream), f.hold(late)
		f.emit(pub, 3)
		sample := f.recv(sub)
		f.read(late, sample)
		sample.Release()
		closed := make(chan error)
		go func() { closed <- f.session.Close() }() // the publisher is never closed by itself
		testkit.Eventually(f, func() bool { return errors.Is(pub.UpdateConnections(), ipc.ErrClosed) })
		ok(f, sub.Close())

		f.isHeldUp(f.stream)
		goProducer()
		ok(f, <-closed)
		f.isHeldUp(late)
		goConsumer()
		testkit.Equal(f, "word", f.wordAt(late, f.scratch), 3)
		ok(f, sample.Err())
	})
}

func TestADeadConsumerGivesBackItsSlots(t *testing.T) {
	f := newFixture(t)
	taken := f.expectMemoryBack()
	pub := testkit.Must(tensor.DeclarePublisher(f.session, key, tensor.PublisherConfig{Memory: tensor.Device, Slots: 2, SlotBytes: largeSlot}))
	defer func() { ok(t, pub.Close()) }()
	consumer := f.startConsumer()
	f.emit(pub, 1)
	f.emit(pub, 2)
	ok(t, pub.Sync(f.ctx))
	consumer.do("recv", "hold", "release", "recv")
	f.hasNoSlot(pub, "holds 268435456 of 268435456")
	if taken() < largeSlot {
		t.Errorf("the pool takes only %d bytes", taken())
	}
	resident := make([]byte, largeSlot/os.Getpagesize())
	tool := f.domain.SubscriberIn(f.session, key, ipc.SubscriberConfig{})
	consumer.Kill()
	f.emit(pub, 3)
	raw := testkit.Must(tool.Recv(f.ctx))
	host := ipctest.Device.MappingOf(raw).Pool()[largeSlot/2:]
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&host[0]))&^uintptr(os.Getpagesize()-1), largeSlot, uintptr(unsafe.Pointer(&resident[0])))
	testkit.Equal(t, "whether the pool takes host memory", errno != 0 || slices.Contains(resident, 1), false)
	raw.Release()
	testkit.Eventually(t, func() bool { return pub.Stats().BytesInUse == 0 })
}

func TestAProducerWhoseStreamFaultsHoldsUpNoStream(t *testing.T) {
	if onRealDriver() {
		t.Skip("NVIDIA's driver refuses a bad address at once; only a kernel can fault later")
	}
	f := newFixture(t)
	sub, producer := f.subscriber(ipc.FIFO(8)), f.startProducer(tensor.Device, 2, frameBytes)
	producer.do("hold", "fault", "emit 1")
	sample := f.recv(sub)
	f.read(f.stream, sample)
	producer.do("go")
	ok(t, f.gpu.Synchronize(f.stream))
	is(t, sample.Err(), tensor.ErrAbandoned)
	producer.Send("loan")
	producer.Expect(true)
}

func TestEachFrameOfAProducerKilledAtRandomIsWholeOrAbandoned(t *testing.T) {
	f := newFixture(t)
	sub, random, abandoned := f.subscriber(ipc.FIFO(8)), rand.New(rand.NewPCG(1, 2)), 0
	for range 20 {
		producer, last := f.startProducer(tensor.Device, 4, frameBytes), 1+random.IntN(50)
		producer.Send("stream", 1_000_000)
		for n := 1; ; n++ {
			sample, err := sub.Recv(t.Context())
			if errors.Is(err, ipc.ErrDisconnected) {
				break
			}
			ok(t, err)
			if n == last {
				time.AfterFunc(time.Duration(random.IntN(300))*time.Microsecond, func() { _ = unix.Kill(producer.Pid(), unix.SIGKILL) })
			}
			got := make([]byte, frameBytes)
			err = sample.Wait(f.stream)
			if err == nil {
				ok(t, f.gpu.Download(f.stream, got, sample.Tensor().DevicePtr))
				err = sample.Err()
			}
			sample.Release()
			if err == nil {
				testkit.Equal(t, "word", wordOf(got), uint32(n))
			} else {
				is(t, err, tensor.ErrAbandoned)
				abandoned++
			}
		}
		producer.Wait()
	}
	t.Log("abandoned:", abandoned)
}
