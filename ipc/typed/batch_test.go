package typed_test

import (
	"context"
	"fmt"
	"reflect"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/typed"
)

// declareInt32s returns a publisher and a subscriber of int32 on the key "k".
func declareInt32s(f *ipctest.Fixture, cfg ipc.SubscriberConfig) (*typed.Publisher[int32], *typed.Subscriber[int32]) {
	session := f.Open()
	return testkit.Must(typed.DeclarePublisher[int32](session, "k", ipc.PublisherConfig{})),
		testkit.Must(typed.DeclareSubscriber[int32](session, "k", cfg))
}

func firstValues(samples []typed.Sample[int32]) string {
	var values []int32
	for _, sample := range samples {
		values = append(values, *sample.Value())
	}
	return fmt.Sprint(values)
}

func TestHandlesHaveEveryMethodOfPlainOnes(t *testing.T) {
	for plain, ours := range map[reflect.Type]reflect.Type{
		reflect.TypeFor[*ipc.Publisher]():  reflect.TypeFor[*typed.Publisher[int32]](),
		reflect.TypeFor[*ipc.Subscriber](): reflect.TypeFor[*typed.Subscriber[int32]](),
		reflect.TypeFor[ipc.Loan]():        reflect.TypeFor[typed.Loan[int32]](),
		reflect.TypeFor[ipc.Sample]():      reflect.TypeFor[typed.Sample[int32]](),
	} {
		for method := range plain.Methods() {
			if _, ok := ours.MethodByName(method.Name); !ok && method.Name != "Bytes" { // Values takes its place
				t.Errorf("%v lacks %s", ours, method.Name)
			}
		}
	}
}

func TestBatchesKeepTheirOrderAndAllocateNothing(t *testing.T) {
	f := ipctest.New(t)
	pub, sub := declareInt32s(f, ipctest.FIFO(8))
	loans, samples := make([]typed.Loan[int32], 3), make([]typed.Sample[int32], 8)
	exchange := func() (received int) {
		lent := testkit.Must(pub.LoanBatch(f.Ctx, loans))
		for i, loan := range loans[:lent] {
			*loan.Value() = int32(i + 1)
		}
		testkit.Must(pub.PublishBatch(f.Ctx, loans[:lent]))
		return testkit.Must(sub.RecvBatch(f.Ctx, samples))
	}
	n := exchange()
	testkit.Equal(t, "values", firstValues(samples[:n]), "[1 2 3]")
	typed.ReleaseAll(samples[:n])
	testkit.Equal(t, "held", sub.Stats().Held, 0)
	_, err := sub.TryRecvBatch(samples)
	testkit.Is(t, err, ipc.ErrEmpty)
	testkit.Equal(t, "allocations", testing.AllocsPerRun(1000, func() { typed.ReleaseAll(samples[:exchange()]) }), 0)
}

func TestABatchLeavesOutSamplesOfAnotherType(t *testing.T) {
	f := ipctest.New(t)
	pub, sub := declareInt32s(f, ipctest.FIFO(8))
	for i, encoding := range []ipc.Option{ipc.WithEncoding("first"), {}, ipc.WithEncoding("second"), {}} {
		testkit.Must(pub.Put(f.Ctx, int32(i), encoding))
	}
	samples := make([]typed.Sample[int32], 8)
	n := testkit.Must(sub.TryRecvBatch(samples))
	testkit.Equal(t, "values", firstValues(samples[:n]), "[1 3]")
	testkit.Equal(t, "the entry after them", samples[n], typed.Sample[int32]{})
	testkit.Equal(t, "held", sub.Stats().Held, 2)
	typed.ReleaseAll(samples[:n])

	_, err := sub.TryRecv()
	testkit.Is(t, err, ipc.ErrIncompatible)
	testkit.Mentions(t, err, "first")
	_, err = sub.TryRecv()
	testkit.Is(t, err, ipc.ErrEmpty)

	testkit.Must(pub.Put(f.Ctx, 0, ipc.WithEncoding("alone")))
	_, err = sub.TryRecvBatch(samples)
	testkit.Is(t, err, ipc.ErrIncompatible)
	testkit.Mentions(t, err, "alone")
}

func TestTrimCountsInValues(t *testing.T) {
	f := ipctest.New(t)
	pub, sub := declareInt32s(f, ipctest.FIFO(1))
	loan := testkit.Must(pub.TryLoanSlice(4))
	copy(loan.Values(), []int32{1, 2, 3, 4})
	func() {
		defer func() { testkit.Equal(t, "panic", recover(), any("typed: cannot trim a Loan of 4 values to [1:5]")) }()
		loan.Trim(1, 5)
	}()
	loan.Trim(1, 3)
	testkit.Must(pub.TryPublish(loan))
	sample := testkit.Must(sub.TryRecv())
	defer sample.Release()
	testkit.Equal(t, "values", fmt.Sprint(sample.Values()), "[2 3]")
}

func TestFlushWaitsForJobsAndFIFOs(t *testing.T) {
	f := ipctest.New(t)
	pub, member := declareInt32s(f, ipc.SubscriberConfig{Group: "workers"})
	watcher := f.Subscriber("k", ipctest.FIFO(2))
	ended, cancel := context.WithCancel(f.Ctx)
	cancel()

	testkit.Must(pub.Put(f.Ctx, 7))
	testkit.Must(member.Recv(f.Ctx)).Forfeit()
	job := testkit.Must(member.Recv(f.Ctx))
	defer job.Release()
	testkit.Equal(t, "redelivered", job.Redelivered(), true)
	testkit.Is(t, pub.FlushGroups(ended), context.Canceled)

	job.Release()
	testkit.OK(t, pub.FlushGroups(f.Ctx))
	testkit.Is(t, pub.Flush(ended), context.Canceled)
	f.Take(watcher).Release()
	testkit.OK(t, pub.Flush(f.Ctx))

	testkit.OK(t, member.Close())
	testkit.Must(pub.Put(f.Ctx, 8))
	testkit.Equal(t, "unattended", pub.Unattended(), 1)
}
