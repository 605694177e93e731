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
	raw := testkit.Must(f.session.DeclareSubscriber(key, ipc.SubscriberConfig{}))
	pub := f.publisher(tensor.PublisherConfig{})
	f.emit(pub, 1)
	sound := testkit.Must(raw.TryRecv())
	defer sound.Release()
	decoded, md, err := tensor.Decode(sound)
	ok(t, err)
	testkit.Equal(t, "decoded", decoded.String() == "uint8[4]" && md.FrameID == 1 && &decoded.Data[0] == &sound.Payload()[0], true)

	sub := f.subscriber(ipc.Queue{})
	marked, header := ipc.WithEncoding(tensor.Encoding), ipc.WithAttachment(sound.Attachment())
	testkit.Must(f.session.Put(f.ctx, key, make([]byte, 4), header))
	testkit.Must(f.session.Put(f.ctx, key, make([]byte, 4), marked))
	testkit.Must(f.session.Put(f.ctx, key, make([]byte, 3), marked, header))
	testkit.Must(f.session.Delete(f.ctx, key, marked, header))
	for range 4 {
		is(t, errOf(sub.Recv(f.ctx)), ipc.ErrIncompatible)
		bad := testkit.Must(raw.TryRecv())
		_, _, err := tensor.Decode(bad)
		is(t, err, ipc.ErrIncompatible)
		bad.Release()
	}
	testkit.Equal(t, "Held", sub.Stats().Held, 0)
	f.emit(pub, 2)
	f.expectFrame(sub, 2)
}

func TestASampleHoldsItsSlotUntilItsLastHandleGoes(t *testing.T) {
	f := newFixture(t)
	pub, sub := f.publisher(tensor.PublisherConfig{Slots: 1}), f.subscriber(ipc.Queue{})
	f.emit(pub, 1)
	first := f.recv(sub)
	second := first.Retain()
	ok(t, first.Wait(0))
	is(t, first.Wait(1), ipc.ErrInvalid)
	is(t, first.ReleaseAfter(1), ipc.ErrInvalid)
	testkit.Equal(t, "Key", first.Key(), key)
	ok(t, first.ReleaseAfter(0))
	first.Release()
	is(t, first.Wait(0), ipc.ErrStale)
	expectPanic(t, func() { first.Tensor() })
	is(t, errOf(pub.Loan(small)), ipc.ErrExhausted)
	testkit.Equal(t, "layout", second.Tensor().String(), "uint8[4]")
	second.Release()
	f.loan(pub, small)
}

func TestSamplesReleasesAndGoesOnAfterAnEnd(t *testing.T) {
	f := newFixture(t)
	pub, sub := f.publisher(tensor.PublisherConfig{}), f.subscriber(ipc.Queue{})
	f.emit(pub, 1)
	f.emit(pub, 2)
	ok(t, pub.End())
	var frames uint64
	var last error
	for sample, err := range sub.Samples(f.ctx) {
		if last = err; err == nil {
			frames += sample.Metadata().FrameID
		} else if errors.Is(err, io.EOF) {
			testkit.Equal(t, "Held", sub.Stats().Held, 0)
			ok(t, sub.Drain())
		}
	}
	testkit.Equal(t, "sum of frames", frames, 3)
	is(t, last, ipc.ErrDisconnected)
}

func TestReadyAnnouncesATensor(t *testing.T) {
	f := newFixture(t)
	pub, sub := f.publisher(tensor.PublisherConfig{}), f.subscriber(ipc.Queue{})
	ready := sub.Ready()
	f.emit(pub, 1)
	select {
	case <-ready:
		f.expectFrame(sub, 1)
	case <-f.ctx.Done():
		t.Fatal("Ready was silent")
	}
}
