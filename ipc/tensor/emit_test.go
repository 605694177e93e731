package tensor_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

var plain tensor.EmitOptions

func TestEmitCountsWhomItReached(t *testing.T) {
	f := newFixture(t)
	pub := f.publisher(tensor.PublisherConfig{})
	for subscribers := range 4 {
		testkit.Equal(t, "reached", f.emit(pub, 0), subscribers)
		f.subscriber(ipc.Queue{})
	}
}

func TestARefusedEmitSpendsNoNumberAndAPartialOneDoes(t *testing.T) {
	f := newFixture(t)
	pub := f.publisher(tensor.PublisherConfig{Slots: 2})
	full := f.subscriber(ipc.FIFO(1))
	f.emit(pub, 1)
	reached, err := pub.Emit(testkit.Cancelled(), f.loan(pub, small), plain)
	testkit.Is(t, err, ipc.ErrFull)
	testkit.Is(t, err, context.Canceled)
	testkit.Equal(t, "partial", errors.Is(err, ipc.ErrPartial) || reached > 0, false)

	roomy := f.subscriber(ipc.Queue{})
	reached, err = pub.Emit(testkit.Cancelled(), f.loan(pub, small), tensor.EmitOptions{FrameID: 2})
	testkit.Is(t, err, ipc.ErrPartial)
	testkit.Equal(t, "reached", reached, 1)
	testkit.Equal(t, "Sequence", f.expectFrame(roomy, 2).Sequence, 2)
	f.expectFrame(full, 1)
	f.emit(pub, 3)
	sample := f.recv(full)
	testkit.Equal(t, "Sequence", sample.Metadata().Sequence, 3)
	testkit.Equal(t, "Missed", sample.Missed(), 1)
}

// Each publisher has one slot, so every loan here shows that the one before came back.
func TestARefusedEmitGivesItsSlotBack(t *testing.T) {
	f := newFixture(t)
	sub := f.subscriber(ipc.Queue{})
	untimed := f.publisher(tensor.PublisherConfig{Slots: 1})
	timed := f.publisher(tensor.PublisherConfig{Slots: 1, Clock: "ptp"})
	at := func(clock string) tensor.EmitOptions {
		return tensor.EmitOptions{Capture: tensor.Time{Clock: clock, Nanos: 1}}
	}
	refused := func(cause string) func(int, error) {
		return func(reached int, err error) {
			t.Helper()
			testkit.Is(t, err, ipc.ErrInvalid)
			testkit.Mentions(t, err, key, cause)
			testkit.Equal(t, "reached", reached, 0)
		}
	}
	refused("flags")(untimed.Emit(f.Ctx, f.loan(untimed, small), tensor.EmitOptions{Flags: 4}))
	refused("no capture clock")(untimed.Emit(f.Ctx, f.loan(untimed, small), at("ptp")))
	refused("no capture clock")(untimed.Emit(f.Ctx, f.loan(untimed, small), at("")))
	refused("no capture clock")(untimed.EmitCaptured(f.Ctx, f.loan(untimed, small), 1, plain))
	refused("another publisher")(untimed.Emit(f.Ctx, f.loan(timed, small), plain))
	refused("needs a time")(timed.Emit(f.Ctx, f.loan(timed, small), plain))
	refused("needs a time")(timed.EmitSample(f.Ctx, f.loan(timed, small), tensor.Metadata{}))
	refused("needs a time")(timed.EmitCopy(f.Ctx, testkit.Must(tensor.FromSlice([]byte{1})), 0, plain))
	refused(`"gps"`)(timed.Emit(f.Ctx, f.loan(timed, small), at("gps")))
	refused("already")(timed.EmitCaptured(f.Ctx, f.loan(timed, small), 1, at("ptp")))
	testkit.Is(t, testkit.ErrOf(untimed.CaptureTime(1)), ipc.ErrInvalid)
	f.loan(timed, small)
	f.emit(untimed, 1)
	testkit.Equal(t, "Sequence", f.expectFrame(sub, 1).Sequence, 1)
}

func TestALoanIsUsedOnce(t *testing.T) {
	f := newFixture(t)
	pub := f.publisher(tensor.PublisherConfig{Slots: 1})
	first := f.loan(pub, small)
	testkit.OK(t, first.Commit(0))
	testkit.Is(t, first.Commit(1), ipc.ErrInvalid)
	testkit.OK(t, testkit.ErrOf(pub.Emit(f.Ctx, first, plain)))
	second := f.loan(pub, small)
	first.Discard()
	testkit.Is(t, testkit.ErrOf(pub.Emit(f.Ctx, first, plain)), ipc.ErrStale)
	testkit.Is(t, first.Commit(0), ipc.ErrStale)
	testkit.Is(t, testkit.ErrOf(pub.Emit(f.Ctx, tensor.Loan{}, plain)), ipc.ErrInvalid)
	testkit.Panics(t, func() { first.Tensor() })
	testkit.OK(t, testkit.ErrOf(pub.Emit(f.Ctx, second, plain)))
}

func TestCaptureTimesArriveExactly(t *testing.T) {
	f := newFixture(t)
	pub := f.publisher(tensor.PublisherConfig{Clock: "ptp"})
	sub := f.subscriber(ipc.Queue{})
	for _, nanos := range []int64{1<<63 - 1, 0, -5} {
		want := tensor.Time{Clock: "ptp", Nanos: nanos}
		testkit.Equal(t, "CaptureTime", testkit.Must(pub.CaptureTime(nanos)), want)
		testkit.OK(t, testkit.ErrOf(pub.EmitCaptured(f.Ctx, f.loan(pub, small), nanos, tensor.EmitOptions{FrameID: 1})))
		testkit.OK(t, testkit.ErrOf(pub.Emit(f.Ctx, f.loan(pub, small), tensor.EmitOptions{FrameID: 2, Capture: want})))
		testkit.Equal(t, "EmitCaptured", f.expectFrame(sub, 1).Capture, want)
		testkit.Equal(t, "Emit", f.expectFrame(sub, 2).Capture, want)
	}
}

func TestEmitSampleKeepsOnlyTheOptionsOfItsMetadata(t *testing.T) {
	f := newFixture(t)
	pub := f.publisher(reporting)
	sub := f.subscriber(ipc.Queue{})
	options := tensor.EmitOptions{FrameID: 9, TraceID: [16]byte{0: 1, 15: 2}, Flags: tensor.FlagInvalid | tensor.FlagDegraded}
	before := time.Now()
	testkit.OK(t, testkit.ErrOf(pub.EmitSample(f.Ctx, f.loan(pub, small), tensor.Metadata{
		EmitOptions: options, Sequence: 77, Published: time.Unix(1, 0), Bytes: 99, Memory: tensor.Device,
	})))
	got := f.expectFrame(sub, 9)
	testkit.Equal(t, "metadata", got, tensor.Metadata{EmitOptions: options, Sequence: 1, Published: got.Published, Bytes: 4})
	testkit.Equal(t, "Published is now", got.Published.Sub(before).Abs() < testkit.Timeout, true)

	testkit.OK(t, pub.ReportClockHealth(healthy))
	f.emit(pub, 0)
	got = f.expectFrame(sub, 0)
	testkit.Equal(t, "options", got.EmitOptions, plain)
	testkit.Equal(t, "Sequence after a report", got.Sequence, 2)
}

func TestEmitCopy(t *testing.T) {
	f := newFixture(t)
	pub := f.publisher(tensor.PublisherConfig{Slots: 1, SlotBytes: 16})
	sub := f.subscriber(ipc.Ring(1))
	values := []float32{1, 2, 3, 4}
	source := testkit.Must(tensor.FromSlice(values, 2, 2))
	testkit.Equal(t, "reached", testkit.Must(pub.EmitCopy(f.Ctx, source, 0, plain)), 1)
	clear(values)

	for cause, bad := range map[string]tensor.Tensor{
		"DLPack":         {},
		"Data has 0":     {Layout: small},
		"not contiguous": {Layout: strided(source.Layout, 4, 8), Data: source.Data},
		"SlotBytes":      {Layout: layout(tensor.Uint8, 17), Data: make([]byte, 17)},
		"device memory":  {Layout: small, Memory: tensor.Device, DevicePtr: 64},
		"managed memory": {Layout: small, Memory: tensor.Managed, DevicePtr: 64},
	} {
		_, err := pub.EmitCopy(f.Ctx, bad, 0, plain)
		testkit.Is(t, err, ipc.ErrInvalid)
		testkit.Mentions(t, err, cause)
		testkit.Equal(t, "ErrUnsupported", errors.Is(err, errors.ErrUnsupported), bad.Memory != tensor.Host)
	}
	testkit.Is(t, testkit.ErrOf(pub.EmitCopy(f.Ctx, source, 1, plain)), ipc.ErrInvalid)

	got := f.recv(sub).Tensor() // no refusal has evicted it
	testkit.Equal(t, "layout", got.String(), "float32[2 2]")
	testkit.Equal(t, "elements", [4]float32(testkit.Must(tensor.Elements[float32](got))), [4]float32{1, 2, 3, 4})
	testkit.Is(t, testkit.ErrOf(pub.EmitCopy(f.Ctx, source, 0, plain)), ipc.ErrExhausted)
}

func TestNothingAllocatesPerTensor(t *testing.T) {
	testkit.SkipInCheckMode(t, "it allocates")
	f := newFixture(t)
	sub := f.subscriberTo("cam/*", ipc.Queue{})
	var pubs []*tensor.Publisher
	for _, name := range []string{"a", "b"} {
		pubs = append(pubs, f.publisherOf("cam/"+name, tensor.PublisherConfig{Clock: strings.Repeat(name, 100), ClockHealth: true}))
	}
	pixels := make([]byte, 6)
	allocations := testing.AllocsPerRun(100, func() {
		for _, pub := range pubs {
			loan := testkit.Must(pub.Loan(tensor.Layout{DType: tensor.Uint8, Shape: []int64{2, 3}, Strides: []int64{3, 1}}))
			testkit.Must(tensor.Elements[byte](loan.Tensor()))[0] = 1
			testkit.Must(pub.EmitCaptured(f.Ctx, loan, 1, plain))
			source := testkit.Must(tensor.FromSlice(pixels, 2, 3))
			testkit.Must(pub.EmitCopy(f.Ctx, source, 0, tensor.EmitOptions{Capture: testkit.Must(pub.CaptureTime(2))}))
			testkit.Check(pub.ReportClockHealth(healthy))
			for range 2 {
				sample := testkit.Must(sub.Recv(f.Ctx))
				pixels[1] = testkit.Must(tensor.Elements[byte](sample.Tensor()))[0] + byte(sample.Metadata().Sequence)
				pixels[2] = testkit.Must(tensor.Gray(sample.Tensor())).GrayAt(0, 0).Y
				sub.ClockHealth(sample.Key())
				sample.Retain().Release()
				sample.Release()
			}
			testkit.Must(sub.RecvHealth(f.Ctx))
			if _, err := sub.TryRecv(); !errors.Is(err, ipc.ErrEmpty) {
				t.Error(err)
			}
		}
	})
	testkit.Equal(t, "allocations", allocations, 0)
}
