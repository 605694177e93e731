package cuda_test

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/device"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
	"github.com/samepage-ipc/samepage/ipc/tensor/cuda"
)

// The fake driver aborts if it is given this stream.
func TestThePerThreadStreamStandsForTheDefaultOne(t *testing.T) {
	const perThread = 2
	onStreams(t, func(f *fixture, memory tensor.Memory) {
		pub, sub := f.pair(memory, 1, ipc.FIFO(1))
		source, letGo := f.alloc(f.gpu, tensor.Device), f.hold(cuda.DefaultStream)
		f.fill(perThread, source, 7)
		testkit.Must(pub.EmitCopy(f.ctx, source, perThread, plain))
		sample := f.recv(sub)
		f.read(perThread, sample)
		sample.Release()
		f.isHeldUp(perThread)
		letGo()
		testkit.Equal(f, "word", f.wordAt(perThread, f.scratch), 7)
	})
}

func TestAReleaseWaitsOutACaptureOfItsStream(t *testing.T) {
	f := newFixture(t)
	pub, sub := f.pair(tensor.Device, 1, ipc.FIFO(1))
	f.emit(pub, 1)
	ok(t, pub.Sync(f.ctx))
	sample, late := f.recv(sub), f.newStream()
	letGo := f.hold(late)
	f.read(late, sample)
	f.gpu.Capture(late, func() {
		sample.Release()
		f.hasNoSlot(pub, "release sooner")
	})
	f.hasNoSlot(pub, "release sooner")
	letGo()
	f.emit(pub, 2)
	testkit.Equal(t, "word", f.wordAt(late, f.scratch), 1)
}

func TestAMappingThatFailsIsTriedAgain(t *testing.T) {
	f := newFixture(t)
	pub, sub := f.publisher(tensor.Device, 1), f.subscriber(ipc.FIFO(1))
	f.emit(pub, 1)
	sample := f.recv(sub)
	cuda.Refusing("cuMemSetAccess", cuda.OutOfMemory, func() {
		err := sample.Wait(f.stream)
		is(t, err, ipc.ErrShortage)
		is(t, err, ipc.ErrLimit)
		testkit.Equal(t, "address", sample.Tensor().DevicePtr, 0)
	})
	f.read(f.stream, sample)
	testkit.Equal(t, "word", f.wordAt(f.stream, f.scratch), 1)
}

func TestARefusedCommitAbandonsOnlyItsOwnTensor(t *testing.T) {
	f := newFixture(t)
	pub, sub := f.pair(tensor.Device, 2, ipc.FIFO(2))
	letGo := f.hold(f.stream)
	f.emit(pub, 1)
	refused := testkit.Must(pub.Loan(frame))
	cuda.Refusing("cuStreamWriteValue64_v2", cuda.OutOfMemory, func() { is(t, refused.Commit(f.stream), ipc.ErrShortage) })
	testkit.Must(pub.Emit(f.ctx, refused, plain)) // against advice
	good, bad := f.recv(sub), f.recv(sub)
	bad.Release()
	f.hasNoSlot(pub, "still writing")

	letGo()
	ok(t, good.Sync(f.ctx))
	is(t, bad.Sync(f.ctx), tensor.ErrAbandoned)
	f.emit(pub, 2)
	ok(t, f.recv(sub).Sync(f.ctx))
}

func TestWaitIsOnTheHostIfAPinnedPoolCannotBeRegistered(t *testing.T) {
	f := newFixture(t)
	sub, producer := f.subscriber(ipc.FIFO(1)), f.startProducer(tensor.Pinned, 1, frameBytes)
	producer.do("hold", "emit 3")
	sample := f.recv(sub)
	time.AfterFunc(moment, func() { producer.Send("go") })
	f.gpu.WithoutReadOnlyRegistration(func() { f.read(f.stream, sample) })
	ok(t, sample.ReleaseAfter(f.stream))
	testkit.Equal(t, "word", f.wordAt(f.stream, f.scratch), 3)
}

// Unregistering waits for every stream, so closing must leave that to another goroutine.
func TestClosingDoesNotWaitForAnUnrelatedStream(t *testing.T) {
	f := newFixture(t)
	pub, sub := f.pair(tensor.Device, 1, ipc.FIFO(1))
	letGo := f.hold(f.stream)
	ok(t, errors.Join(pub.Close(), sub.Close()))
	letGo()
}

func TestSmallDeviceSlotsAreAligned(t *testing.T) {
	f := newFixture(t)
	pub := testkit.Must(tensor.DeclarePublisher(f.session, key, tensor.PublisherConfig{Memory: tensor.Device, Slots: 3, SlotBytes: 1}))
	addresses := map[uintptr]bool{}
	for range 3 {
		loan := testkit.Must(pub.Loan(tensor.Layout{DType: tensor.Uint8}))
		defer loan.Discard()
		addresses[loan.Tensor().DevicePtr] = true
		testkit.Equal(t, "misalignment", loan.Tensor().DevicePtr%256, 0)
	}
	testkit.Equal(t, "addresses", len(addresses), 3)
}

func TestAPublisherThatLiesIsRefused(t *testing.T) {
	const generation, slot, poolBytes, gpu = 0, 8, 24, 32 // in a header's last 48 bytes
	put := func(at int, n uint64) func([]byte) {
		return func(header []byte) { binary.LittleEndian.PutUint64(header[len(header)-48+at:], n) }
	}
	honest := func([]byte) {}
	for name, lie := range map[string]struct {
		edit  func(header []byte)
		first bool // the link has had no sound tensor before
		files func([]*os.File) []*os.File
	}{
		"a generation to come": {edit: put(generation, 9)},
		"a slot beyond":        {edit: put(slot, 2)},
		"another pool":         {edit: put(poolBytes, frameBytes)},
		"another GPU":          {edit: put(gpu, 1)},
		"too large a pool":     {edit: put(poolBytes, 1<<30), first: true},
		"no memory":            {edit: honest, first: true, files: func(f []*os.File) []*os.File { return f[:3] }},
		"no liveness":          {edit: honest, first: true, files: func(f []*os.File) []*os.File { return []*os.File{f[0], f[1], f[0], f[3]} }},
		"no fences":            {edit: honest, first: true, files: func(f []*os.File) []*os.File { return []*os.File{f[3], f[1], f[2], f[3]} }},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			tool := f.domain.SubscriberIn(f.session, key, ipc.SubscriberConfig{})
			f.emit(f.publisher(tensor.Device, 2), 1)
			raw := testkit.Must(tool.Recv(f.ctx))
			defer raw.Release()
			header, files := slices.Clone(raw.Attachment()), ipctest.Device.MappingOf(raw).Files()
			if lie.files != nil {
				files = lie.files(files)
			}
			sub := testkit.Must(tensor.DeclareSubscriber(f.session, "lie", tensor.SubscriberConfig{}))
			config := ipc.PublisherConfig{Slots: 2, SlotBytes: frameBytes, Encoding: tensor.Encoding}
			liar, _, err := ipctest.Device.DeclarePublisher(f.session, "lie", config, device.Options{Files: files})
			ok(t, err)
			defer func() { ok(t, errors.Join(liar.Close(), sub.Close())) }()
			if !lie.first {
				testkit.Must(liar.Put(f.ctx, nil, ipc.WithAttachment(header)))
				f.recv(sub).Release()
			}
			lie.edit(header)
			testkit.Must(liar.Put(f.ctx, nil, ipc.WithAttachment(header)))
			is(t, testkit.ErrOf(sub.Recv(f.ctx)), ipc.ErrIncompatible)
		})
	}
}

func TestAPoolThatLacksDescriptorsIsAShortage(t *testing.T) {
	testkit.SkipIfEmulated(t, "the emulator needs descriptors of its own")
	f := newFixture(t)
	for spare := range 4 { // the fences take one, and the liveness descriptors three
		restore := testkit.UseUpDescriptors(spare)
		_, err := tensor.DeclarePublisher(f.session, key, tensor.PublisherConfig{Memory: tensor.Device, SlotBytes: 1})
		restore()
		is(t, err, ipc.ErrShortage)
	}
	f.publisher(tensor.Device, 1)
}
