package cuda_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
	"github.com/samepage-ipc/samepage/ipc/tensor/cuda"
)

func (c child) ask(command string) string {
	c.Send(command)
	defer c.Expect("done")
	return c.ReadLine()
}

func TestDevicesAreMatchedByUUID(t *testing.T) {
	f := newFixture(t)
	f.needTwoGPUs()
	swapped, blind := f.startConsumer("CUDA_VISIBLE_DEVICES=1,0"), f.startConsumer("CUDA_VISIBLE_DEVICES=1")
	f.emit(f.publisher(tensor.Device, 1), 4)

	swapped.do("recv")
	testkit.Equal(t, "GPU and word", swapped.ask("read"), f.gpu.UUID()+" 4")
	swapped.Send("describe")
	swapped.Expect(frame, "device 4 1 true false")

	blind.do("recv")
	blind.Send("describe")
	blind.Expect(frame, "device 4 -1 false true")
	testkit.Mentions(t, errors.New(blind.ReadLine()), key, "cannot see "+f.gpu.UUID())
}

func TestASubscriberWithNoGPU(t *testing.T) {
	onStreams(t, func(f *fixture, memory tensor.Memory) {
		consumer := f.startConsumer("CUDA_VISIBLE_DEVICES=")
		f.emit(f.publisher(memory, 1), 4)
		consumer.do("recv")
		if memory == tensor.Pinned {
			testkit.Equal(f, "word", consumer.ask("view"), "4")
		}
		consumer.Send("describe")
		consumer.Expect(frame, memory, "4 -1 false true")
		wait, elements, _ := strings.Cut(consumer.ReadLine(), " / ")
		testkit.Mentions(f, errors.New(wait), key, "needs a GPU", "CUDA_ERROR_NO_DEVICE")
		testkit.Equal(f, "whether the host can view it", elements == "<nil>", memory == tensor.Pinned)
	})
}

func TestAToolSeesADeviceTensorsMetadataAndNoElements(t *testing.T) {
	f := newFixture(t)
	tool := f.domain.SubscriberIn(f.session, key, ipc.SubscriberConfig{})
	f.emit(f.publisher(tensor.Device, 1), 4)
	raw := testkit.Must(tool.Recv(f.ctx))
	defer raw.Release()
	testkit.Equal(t, "payload", len(raw.Payload()), 0)
	got, md, err := tensor.Decode(raw)
	ok(t, err)
	testkit.Equal(t, "metadata", [...]any{got.String(), md.Memory, md.Bytes, md.FrameID}, [...]any{frame.String(), tensor.Device, frameBytes, uint64(4)})
	testkit.Mentions(t, testkit.ErrOf(tensor.Elements[uint32](got)), "device memory")
	err = testkit.ErrOf(tensor.Export(f.ctx, raw))
	is(t, err, errors.ErrUnsupported)
	testkit.Mentions(t, err, key, f.gpu.UUID())
}

func TestASubscriberCannotWriteDeviceMemory(t *testing.T) {
	f := newFixture(t)
	consumer, sub, pub := f.startConsumer(), f.subscriber(ipc.FIFO(1)), f.publisher(tensor.Device, 1)
	f.emit(pub, 4)
	ok(t, pub.Sync(f.ctx))
	consumer.do("recv")
	testkit.Equal(t, "its write", consumer.ask("write"), "refused: true")
	f.read(f.stream, f.recv(sub))
	testkit.Equal(t, "word", f.wordAt(f.stream, f.scratch), 4)
}

func TestImpossiblePoolsAreRefusedAndLeaveNothing(t *testing.T) {
	f := newFixture(t)
	f.expectMemoryBack()
	declare := func(cfg tensor.PublisherConfig) error {
		return testkit.ErrOf(tensor.DeclarePublisher(f.session, key, cfg))
	}
	err := declare(tensor.PublisherConfig{Memory: tensor.Device, SlotBytes: 1, Device: 99})
	is(t, err, errors.ErrUnsupported)
	testkit.Mentions(t, err, key, "no GPU 99")
	is(t, declare(tensor.PublisherConfig{Memory: tensor.Device, SlotBytes: 1, Slots: -1}), ipc.ErrInvalid)
	is(t, declare(tensor.PublisherConfig{Memory: tensor.Device, SlotBytes: 1 << 62}), ipc.ErrInvalid)
	if free := testkit.Must(f.gpu.FreeBytes()); free < ipc.MaxPoolBytes/2 {
		is(t, declare(tensor.PublisherConfig{Memory: tensor.Device, SlotBytes: free, Slots: 2}), ipc.ErrShortage)
	}
	ok(t, f.session.Close())
	is(t, declare(tensor.PublisherConfig{Memory: tensor.Device, SlotBytes: largeSlot, Slots: 1}), ipc.ErrClosed)
}

func TestDeviceMovesBytesAndLendsItsContext(t *testing.T) {
	f := newFixture(t)
	ok(t, f.gpu.Upload(f.stream, f.scratch, []byte(strings.Repeat("\x06\x00\x00\x00", words))))
	testkit.Equal(t, "word", f.wordAt(f.stream, f.scratch), 6)
	is(t, testkit.ErrOf(f.gpu.Alloc(tensor.Pinned, 1)), ipc.ErrInvalid)

	sentinel := errors.New("from f")
	is(t, f.gpu.Do(func() error {
		own := cuda.CurrentContext()
		ok(t, f.gpu.Synchronize(f.stream))
		testkit.Equal(t, "whether the context is still current", own != 0 && cuda.CurrentContext() == own, true)
		return sentinel
	}), sentinel)
}
