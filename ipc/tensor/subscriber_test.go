package tensor_test

import (
	"errors"
	"io"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

func TestWhatIsNoTensorGivesAnError(t *testing.T) {
	f := newFixture(t)
	raw := f.SubscriberIn(f.session, key, ipc.SubscriberConfig{})
	pub := f.publisher(tensor.PublisherConfig{})
	f.emit(pub, 1)
	valid := testkit.Must(raw.TryRecv())
	defer valid.Release()
	decoded, md, err := tensor.Decode(valid)
	testkit.OK(t, err)
	testkit.Equal(t, "decoded", decoded.String() == "uint8[4]" && md.FrameID == 1 && &decoded.Data[0] == &valid.Payload()[0], true)

	sub := f.subscriber(ipc.Queue{})
	marked := ipc.WithEncoding(tensor.Encoding)
	header := ipc.WithAttachment(valid.Attachment())
	testkit.Must(f.session.Put(f.Ctx, key, make([]byte, 4), header))
	testkit.Must(f.session.Put(f.Ctx, key, make([]byte, 4), marked))
	testkit.Must(f.session.Put(f.Ctx, key, make([]byte, 3), marked, header))
	testkit.Must(f.session.Delete(f.Ctx, key, marked, header))
	for range 4 {
		testkit.Is(t, testkit.ErrOf(sub.Recv(f.Ctx)), ipc.ErrIncompatible)
		bad := testkit.Must(raw.TryRecv())
		_, _, err := tensor.Decode(bad)
		testkit.Is(t, err, ipc.ErrIncompatible)
		bad.Release()
	}
	testkit.Equal(t, "Held", sub.Stats().Held, 0)
	f.emit(pub, 2)
	f.expectFrame(sub, 2)
}

func TestASampleHoldsItsSlotUntilItsLastHandleGoes(t *testing.T) {
	f := newFixture(t)
	pub := f.publisher(tensor.PublisherConfig{Slots: 1})
	sub := f.subscriber(ipc.Queue{})
	f.emit(pub, 1)
	first := f.recv(sub)
	second := first.Retain()
	testkit.OK(t, first.Wait(0))
	testkit.Is(t, first.Wait(1), ipc.ErrInvalid)
	testkit.Is(t, first.ReleaseAfter(1), ipc.ErrInvalid)
	testkit.Equal(t, "Key", first.Key(), key)
	testkit.OK(t, first.ReleaseAfter(0))
	first.Release()
	testkit.Is(t, first.Wait(0), ipc.ErrStale)
	testkit.Panics(t, func() { first.Tensor() })
	testkit.Is(t, testkit.ErrOf(pub.Loan(small)), ipc.ErrExhausted)
	testkit.Equal(t, "layout", second.Tensor().String(), "uint8[4]")
	second.Release()
	f.loan(pub, small)
}

func TestSamplesReleasesAndGoesOnAfterAnEnd(t *testing.T) {
	f := newFixture(t)
	pub := f.publisher(tensor.PublisherConfig{})
	sub := f.subscriber(ipc.Queue{})
	f.emit(pub, 1)
	f.emit(pub, 2)
	testkit.OK(t, pub.End())
	var frames uint64
	var last error
	for sample, err := range sub.Samples(f.Ctx) {
		last = err
		if err == nil {
			frames += sample.Metadata().FrameID
		} else if errors.Is(err, io.EOF) {
			testkit.Equal(t, "Held", sub.Stats().Held, 0)
			testkit.OK(t, sub.Drain())
		}
	}
	testkit.Equal(t, "sum of frames", frames, 3)
	testkit.Is(t, last, ipc.ErrDisconnected)
}

func TestReadyAnnouncesATensor(t *testing.T) {
	f := newFixture(t)
	pub := f.publisher(tensor.PublisherConfig{})
	sub := f.subscriber(ipc.Queue{})
	ready := sub.Ready()
	f.emit(pub, 1)
	select {
	case <-ready:
		f.expectFrame(sub, 1)
	case <-f.Ctx.Done():
		t.Fatal("Ready was silent")
	}
}
