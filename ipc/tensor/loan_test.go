package tensor_test

import (
	"bytes"
	"errors"
	"sync"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

func TestLayoutsArriveAsLent(t *testing.T) {
	f := newFixture(t)
	pub := f.publisher(tensor.PublisherConfig{})
	sub := f.subscriber(ipc.Queue{})
	for _, c := range []struct {
		layout tensor.Layout
		text   string
		span   int
	}{
		{layout(tensor.Float64), "float64[]", 8},
		{layout(tensor.Bool, 3, 0), "bool[3 0]", 0},
		{layout(tensor.Uint8, 2, 2, 2, 2, 2, 2, 2, 2), "uint8[2 2 2 2 2 2 2 2]", 256},
		{strided(layout(tensor.Int16, 2, 3), 16, 2), "int16[2 3] strides [16 2]", 22},
		{strided(layout(tensor.Complex64, 2, 3), 8, 16), "complex64[2 3] strides [8 16]", 48},
		{layout(tensor.BFloat16, 2), "bfloat16[2]", 4},
		{layout(tensor.DType{Code: tensor.CodeOpaque, Bits: 64, Lanes: 1}, 2), "opaque64[2]", 16},
		{layout(tensor.DType{Code: tensor.CodeInt, Bits: 4, Lanes: 3}, 5), "int4x3[5]", 10},
		{layout(tensor.DType{Code: 10, Bits: 8, Lanes: 1}, 5), "float8_e4m3fn[5]", 5},
	} {
		loan := f.loan(pub, c.layout)
		want := bytes.Repeat([]byte{byte(len(c.text))}, c.span)
		testkit.Equal(t, "bytes lent", len(loan.Tensor().Data), c.span)
		copy(loan.Tensor().Data, want)
		testkit.OK(t, testkit.ErrOf(pub.Emit(f.Ctx, loan, tensor.EmitOptions{})))
		sample := f.recv(sub)
		testkit.Equal(t, "layout", sample.Tensor().String(), c.text)
		testkit.Equal(t, "data", string(sample.Tensor().Data), string(want))
		testkit.Equal(t, "Bytes", sample.Metadata().Bytes, c.span)
		sample.Release()
	}
}

func TestLoanCopiesShapeAndStrides(t *testing.T) {
	f := newFixture(t)
	pub := f.publisher(tensor.PublisherConfig{})
	sub := f.subscriber(ipc.Queue{})
	l := strided(layout(tensor.Uint8, 2, 3), 4, 1)
	loan := f.loan(pub, l)
	want := l.String()
	l.Shape[0], l.Strides[0] = 99, 99
	testkit.Equal(t, "lent", loan.Tensor().String(), want)
	loan.Tensor().Shape[0] = 99
	testkit.OK(t, testkit.ErrOf(pub.Emit(f.Ctx, loan, tensor.EmitOptions{})))
	testkit.Equal(t, "received", f.recv(sub).Tensor().String(), want)
}

func TestAnEmptyPoolIsReportedAtOnce(t *testing.T) {
	f := newFixture(t)
	pub := f.publisher(tensor.PublisherConfig{Slots: 2})
	sub := f.subscriber(ipc.Queue{})
	f.emit(pub, 1)
	held := f.recv(sub)
	lent := f.loan(pub, layout(tensor.Uint8, 0))
	testkit.Is(t, testkit.ErrOf(pub.Loan(small)), ipc.ErrExhausted)
	testkit.Is(t, testkit.ErrOf(pub.Loan(layout(tensor.Uint8, -1))), ipc.ErrInvalid)
	lent.Discard()
	f.loan(pub, small)
	testkit.Is(t, testkit.ErrOf(pub.Loan(small)), ipc.ErrExhausted)

	go held.Release()
	loan, err := pub.WaitLoan(f.Ctx, small)
	testkit.OK(t, err)
	testkit.OK(t, pub.Close())
	testkit.Is(t, testkit.ErrOf(pub.Loan(small)), ipc.ErrClosed)
	testkit.Is(t, testkit.ErrOf(pub.Loan(layout(tensor.Uint8, -1))), ipc.ErrInvalid)
	loan.Tensor().Data[0] = 1 // still mapped
	testkit.Is(t, testkit.ErrOf(pub.Emit(f.Ctx, loan, tensor.EmitOptions{})), ipc.ErrClosed)
}

func TestLoansAreFilledAtTheSameTime(t *testing.T) {
	const loans = 8
	f := newFixture(t)
	pub := f.publisher(tensor.PublisherConfig{Slots: loans, ClockHealth: true})
	sub := f.subscriber(ipc.Queue{})
	var fillers sync.WaitGroup
	var lent [loans]tensor.Loan
	for i := range lent {
		lent[i] = f.loan(pub, small)
	}
	for i, loan := range lent {
		fillers.Go(func() {
			copy(loan.Tensor().Data, bytes.Repeat([]byte{byte(i)}, 4))
			_, err := pub.Emit(f.Ctx, loan, tensor.EmitOptions{FrameID: uint64(i)})
			if err := errors.Join(err, pub.ReportClockHealth(tensor.HealthReport{})); err != nil {
				t.Error(err)
			}
		})
	}
	fillers.Wait()
	var last uint64
	for range loans {
		sample := f.recv(sub)
		md := sample.Metadata()
		testkit.Equal(t, "data", string(sample.Tensor().Data), string(bytes.Repeat([]byte{byte(md.FrameID)}, 4)))
		testkit.Equal(t, "the sequence rises", md.Sequence > last, true)
		last = md.Sequence
		sample.Release()
	}
}

func TestTheContractIsKept(t *testing.T) {
	f := newFixture(t)
	bounds := []int64{4, 100}
	pub := f.publisher(tensor.PublisherConfig{DType: tensor.Int16, MaxShape: bounds})
	bounds[0] = 0
	f.loan(pub, layout(tensor.Int16, 4, 32))
	for cause, l := range map[string]tensor.Layout{
		"only int16":      layout(tensor.Uint16, 1, 1),
		"only rank 2":     layout(tensor.Int16, 1),
		"axis 0 exceeds":  layout(tensor.Int16, 5, 1),
		"raise SlotBytes": layout(tensor.Int16, 4, 33),
	} {
		_, err := pub.Loan(l)
		testkit.Is(t, err, ipc.ErrInvalid)
		testkit.Mentions(t, err, key, cause)
	}
	testkit.Is(t, testkit.ErrOf(pub.Loan(layout(tensor.Int16, 4, 33))), ipc.ErrTooLarge)
}

func TestBadDeclarationsAreRefused(t *testing.T) {
	f := newFixture(t)
	for cause, cfg := range map[string]tensor.PublisherConfig{
		"SlotBytes": {},
		"Slots":     {SlotBytes: 1, Slots: -1},
		"DLPack":    {SlotBytes: 1, DType: tensor.DType{Bits: 8}},
		"9 axes":    {SlotBytes: 1, MaxShape: make([]int64, 9)},
		"negative":  {SlotBytes: 1, MaxShape: []int64{-1}},
		"Clock":     {SlotBytes: 1, Clock: string(make([]byte, tensor.MaxClockName+1))},
		"managed":   {SlotBytes: 1, Memory: tensor.Managed},
		"Device":    {SlotBytes: 1, Device: 1},
		"GPU":       {SlotBytes: 1, Memory: tensor.Device},
		"pinned":    {SlotBytes: 1, Memory: tensor.Pinned},
	} {
		_, err := tensor.DeclarePublisher(f.session, key, cfg)
		testkit.Is(t, err, ipc.ErrInvalid)
		testkit.Mentions(t, err, cause)
	}
	testkit.Is(t, testkit.ErrOf(tensor.DeclarePublisher(f.session, "cam/*", tensor.PublisherConfig{SlotBytes: 1})), ipc.ErrInvalidKey)
	testkit.Is(t, testkit.ErrOf(tensor.DeclareSubscriber(f.session, "cam//", tensor.SubscriberConfig{})), ipc.ErrInvalidKey)
}
