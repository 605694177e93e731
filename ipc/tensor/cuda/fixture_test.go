package cuda_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
	"github.com/samepage-ipc/samepage/ipc/tensor/cuda"
)

const (
	key = "cam/front"
	// A frame is this many copies of one word.
	words      = 1 << 12
	frameBytes = 4 * words
)

var (
	ok    = testkit.OK
	is    = testkit.Is
	check = testkit.Check
	frame = tensor.Layout{DType: tensor.Uint32, Shape: []int64{words}}
	plain = tensor.EmitOptions{}
)

// station is what tests and their children both work with: a session, a GPU, and
// one stream and buffer. Its methods panic on an error.
type station struct {
	ctx     context.Context
	session *ipc.Session
	gpu     cuda.Device
	stream  tensor.Stream
	scratch uintptr
	brakes  *cuda.Brakes
}

func newStation(ctx context.Context, session *ipc.Session) *station {
	s := &station{ctx: ctx, session: session, gpu: testkit.Must(cuda.Open(0)), brakes: cuda.SharedBrakes()}
	s.stream = testkit.Must(s.gpu.NewStream())
	s.scratch = testkit.Must(s.gpu.Alloc(tensor.Device, frameBytes))
	return s
}

// fill has a stream write a frame to any memory but Host.
func (s *station) fill(stream tensor.Stream, t tensor.Tensor, word uint32) {
	check(s.gpu.Fill(stream, cuda.Address(t), word, t.Len()))
}

// emit sends a frame that the station's stream writes.
func (s *station) emit(pub *tensor.Publisher, word uint32) tensor.Tensor {
	loan := testkit.Must(pub.WaitLoan(s.ctx, frame))
	slot := loan.Tensor()
	s.fill(s.stream, slot, word)
	check(loan.Commit(s.stream))
	testkit.Must(pub.Emit(s.ctx, loan, tensor.EmitOptions{FrameID: uint64(word)}))
	return slot
}

// read has a stream wait for a sample, and copy it to the scratch buffer.
func (s *station) read(stream tensor.Stream, sample tensor.Sample) {
	check(sample.Wait(stream))
	check(s.gpu.Copy(stream, s.scratch, cuda.Address(sample.Tensor()), frameBytes))
}

// wordAt waits for a stream, and returns the word of the frame at an address.
func (s *station) wordAt(stream tensor.Stream, address uintptr) uint32 {
	got := make([]byte, frameBytes)
	check(s.gpu.Download(stream, got, address))
	return wordOf(got)
}

func wordOf(frame []byte) uint32 {
	if len(frame) == 0 || !bytes.Equal(frame[4:], frame[:len(frame)-4]) {
		panic(fmt.Sprintf("a frame of %d bytes is torn", len(frame)))
	}
	return binary.LittleEndian.Uint32(frame)
}

// fixture is a station in a private domain, after which nothing may be left: no descriptor,
// mapping, goroutine or GPU memory.
type fixture struct {
	testing.TB
	*station
	domain *ipctest.Fixture
}

func newFixture(t testing.TB) *fixture {
	if noDriver != nil {
		t.Skip("the fake driver cannot be built: ", noDriver)
	}
	cuda.SharedBrakes()
	newDomain := ipctest.New
	if onRealDriver() { // NVIDIA's keeps descriptors and mappings of its own
		newDomain = ipctest.NewUnchecked
	}
	domain := newDomain(t)
	t.Cleanup(func() { // unregistering in the background could meet the next test's held stream
		testkit.Eventually(t, func() bool {
			return !bytes.Contains(testkit.Must(os.ReadFile("/proc/self/maps")), []byte("samepage/"))
		})
	})
	f := &fixture{TB: t, station: newStation(domain.Ctx, domain.Open()), domain: domain}
	t.Cleanup(func() {
		ok(t, f.session.Close())
		ok(t, f.gpu.Synchronize(f.stream)) // reports any fault
		ok(t, f.gpu.Free(f.scratch))
		ok(t, f.gpu.DestroyStream(f.stream))
	})
	return f
}

// onStreams runs a test for each kind of pool that streams write.
func onStreams(t *testing.T, test func(*fixture, tensor.Memory)) {
	for _, memory := range []tensor.Memory{tensor.Device, tensor.Pinned} {
		t.Run(memory.String(), func(t *testing.T) {
			f := newFixture(t)
			if err := f.gpu.RegistersReadOnly(); err != nil && memory == tensor.Pinned {
				t.Skip("Wait would wait on the host: ", err)
			}
			test(f, memory)
		})
	}
}

func (f *fixture) newStream() tensor.Stream {
	stream := testkit.Must(f.gpu.NewStream())
	f.Cleanup(func() { ok(f, f.gpu.DestroyStream(stream)) })
	return stream
}

// hold makes a stream late until the test says, or ends.
func (f *fixture) hold(stream tensor.Stream) (letGo func()) {
	letGo = f.brakes.Hold(f.gpu, stream)
	f.Cleanup(letGo)
	return letGo
}

func (f *fixture) publisher(memory tensor.Memory, slots int) *tensor.Publisher {
	cfg := tensor.PublisherConfig{Memory: memory, Slots: slots, SlotBytes: frameBytes}
	return testkit.CloseAtEnd(f, testkit.Must(tensor.DeclarePublisher(f.session, key, cfg)))
}

func (f *fixture) subscriber(queue ipc.Queue) *tensor.Subscriber {
	return testkit.CloseAtEnd(f, testkit.Must(tensor.DeclareSubscriber(f.session, key, tensor.SubscriberConfig{Queue: queue})))
}

func (f *fixture) recv(sub *tensor.Subscriber) tensor.Sample {
	f.Helper()
	sample, err := sub.Recv(f.ctx)
	ok(f, err)
	f.Cleanup(sample.Release)
	return sample
}

// warmUp passes one frame, since mapping a pool may wait for a stream that is held.
func (f *fixture) warmUp(sub *tensor.Subscriber) {
	sample := f.recv(sub)
	f.read(f.stream, sample)
	ok(f, f.gpu.Synchronize(f.stream))
	sample.Release()
}

// pair returns a publisher and a subscriber that are warmed up, with every slot free.
func (f *fixture) pair(memory tensor.Memory, slots int, queue ipc.Queue) (*tensor.Publisher, *tensor.Subscriber) {
	pub, sub := f.publisher(memory, slots), f.subscriber(queue)
	f.emit(pub, 0)
	f.warmUp(sub)
	ok(f, pub.Sync(f.ctx))
	testkit.Eventually(f, func() bool { return pub.Stats().BytesInUse == 0 })
	return pub, sub
}

// reached returns a channel that closes when a stream gets here.
func (f *fixture) reached(stream tensor.Stream) <-chan struct{} {
	done := make(chan struct{})
	f.gpu.After(stream, func(error) { close(done) })
	return done
}

func (f *fixture) needTwoGPUs() {
	if testkit.Must(cuda.Count()) < 2 {
		f.Skip("it needs two GPUs")
	}
}
