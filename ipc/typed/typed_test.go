package typed_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"testing"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/typed"
)

type (
	point  struct{ X, Y float64 }
	vector struct{ X, Y float64 }
	counts struct{ X, Y int64 }
)

func TestMain(m *testing.M) {
	testkit.Main(m, testkit.Roles{"vector": publishOne(vector{1, 2}), "counts": publishOne(counts{1, 2})})
}

// publishOne makes a role that publishes the value once it is told to.
func publishOne[T any](value T) func(*testkit.Parent) error {
	return func(p *testkit.Parent) error {
		session := ipctest.Join(p)
		pub := testkit.Must(typed.DeclarePublisher[T](session, "k", ipc.PublisherConfig{}))
		p.Send("declared")
		p.Expect("publish")
		testkit.Must(pub.Put(context.Background(), value))
		return session.Close()
	}
}

func subscribe(t *testing.T, session *ipc.Session) *typed.Subscriber[point] {
	cfg := ipc.SubscriberConfig{Queue: ipc.FIFO(8), ReportEnds: true}
	return testkit.CloseAtEnd(t, testkit.Must(typed.DeclareSubscriber[point](session, "k", cfg)))
}

// pair returns a publisher and a subscriber of points, and the session that has both.
func pair(t *testing.T, cfg ipc.PublisherConfig) (*ipc.Session, *typed.Publisher[point], *typed.Subscriber[point]) {
	session := ipctest.New(t).Open()
	return session, testkit.Must(typed.DeclarePublisher[point](session, "k", cfg)), subscribe(t, session)
}

func expectError(t *testing.T, err, want error, mentions ...string) {
	t.Helper()
	testkit.Is(t, err, want)
	testkit.Mentions(t, err, mentions...)
}

// A vector has the layout of a point, and is accepted. Counts are of the same size, and are refused.
func TestAcrossProcessesInEitherStartOrder(t *testing.T) {
	for _, role := range []string{"vector", "counts"} {
		for _, subscriberFirst := range []bool{true, false} {
			t.Run(fmt.Sprint(role, "/", subscriberFirst), func(t *testing.T) {
				f := ipctest.New(t)
				var sub *typed.Subscriber[point]
				if subscriberFirst {
					sub = subscribe(t, f.Open())
				}
				child := f.Start(role)
				child.Expect("declared")
				if !subscriberFirst {
					sub = subscribe(t, f.Open())
				}
				child.Send("publish")
				child.Finish()
				sample, err := sub.Recv(f.Ctx)
				defer sample.Release()
				if role == "counts" {
					expectError(t, err, ipc.ErrIncompatible, "typed_test.point", "typed_test.counts", `"k"`)
					return
				}
				testkit.OK(t, err)
				testkit.Equal(t, "value", *sample.Value(), point{1, 2})
			})
		}
	}
}

func TestUntypedSamplesAreRefusedAndReleased(t *testing.T) {
	session, pub, sub := pair(t, ipc.PublisherConfig{})
	ctx := t.Context()
	encoding := testkit.Must(typed.Encoding[point]())
	testkit.Must(session.Put(ctx, "k", make([]byte, 16)))
	testkit.Must(session.Put(ctx, "k", make([]byte, 16), ipc.WithEncoding("go-type/0")))
	testkit.Must(session.Delete(ctx, "k"))
	testkit.Must(pub.Put(ctx, point{}, ipc.WithEncoding("text/plain")))
	testkit.Must(session.Put(ctx, "k", make([]byte, 17), ipc.WithEncoding(encoding)))
	testkit.Must(session.Put(ctx, "k", make([]byte, 16), ipc.WithEncoding(encoding)))
	for _, text := range []string{"untyped", "go-type/0", "untyped", "text/plain", "17 bytes"} {
		_, err := sub.TryRecv()
		expectError(t, err, ipc.ErrIncompatible, "typed_test.point", text)
	}
	testkit.Equal(t, "held", sub.Stats().Held, 0)
	testkit.Must(sub.TryRecv()).Release()
}

func expectRefused[T any](t *testing.T, session *ipc.Session, mention string) {
	t.Helper()
	_, err := typed.DeclarePublisher[T](session, "k", ipc.PublisherConfig{})
	expectError(t, err, ipc.ErrInvalid, mention)
	_, err = typed.DeclareSubscriber[T](session, "k", ipc.SubscriberConfig{})
	expectError(t, err, ipc.ErrInvalid, mention)
}

func TestBadDeclarations(t *testing.T) {
	type nested struct{ Parts [2]struct{ next *int } }
	_ = nested{}.Parts[0].next
	session := ipctest.New(t).Open()
	expectRefused[nested](t, session, "nested.Parts[].next")
	expectRefused[struct{ Name string }](t, session, ".Name")
	expectRefused[any](t, session, "interface")
	expectRefused[struct{}](t, session, "no size")
	_, err := typed.DeclarePublisher[point](session, "k", ipc.PublisherConfig{Encoding: "x"})
	expectError(t, err, ipc.ErrInvalid, "Encoding")
}

func TestValuesLieInThePool(t *testing.T) {
	_, pub, sub := pair(t, ipc.PublisherConfig{Slots: 1})
	loan := testkit.Must(pub.TryLoan())
	*loan.Value() = point{3, 4}
	testkit.Must(pub.TryPublish(loan))
	_, err := pub.Publish(t.Context(), loan)
	testkit.Is(t, err, ipc.ErrStale)

	sample := testkit.Must(sub.TryRecv())
	kept := sample.Retain()
	sample.Release()
	testkit.Equal(t, "value", *kept.Value(), point{3, 4})
	testkit.Equal(t, "address", unsafe.Pointer(kept.Value()), unsafe.Pointer(&kept.Payload()[0]))
	_, err = pub.TryLoan()
	testkit.Is(t, err, ipc.ErrExhausted)
	kept.Release()
	testkit.Must(pub.TryLoan()).Discard()
}

func TestSlices(t *testing.T) {
	_, pub, sub := pair(t, ipc.PublisherConfig{})
	loan := testkit.Must(pub.LoanSlice(t.Context(), 3))
	copy(loan.Values(), []point{{1, 2}, {3, 4}, {5, 6}})
	loan.Truncate(2)
	testkit.Must(pub.Publish(t.Context(), loan))
	testkit.Must(pub.PutSlice(t.Context(), []point{{7, 8}}))
	testkit.Must(pub.PutSlice(t.Context(), nil))
	for _, want := range []string{"&{1 2} [{1 2} {3 4}]", "&{7 8} [{7 8}]", "<nil> []"} {
		sample := testkit.Must(sub.TryRecv())
		testkit.Equal(t, "values", fmt.Sprint(sample.Value(), sample.Values()), want)
		sample.Release()
	}
	_, err := pub.LoanSlice(t.Context(), -1)
	testkit.Is(t, err, ipc.ErrInvalid)
	_, err = pub.TryLoanSlice(math.MaxInt/8 + 2) // its size would wrap round to one value's
	testkit.Is(t, err, ipc.ErrTooLarge)
}

func TestSamplesGoesOnAfterAMismatch(t *testing.T) {
	session, pub, sub := pair(t, ipc.PublisherConfig{})
	wrong := testkit.Must(typed.DeclarePublisher[counts](session, "k", ipc.PublisherConfig{}))
	testkit.Must(wrong.Put(t.Context(), counts{}))
	testkit.Must(pub.Put(t.Context(), point{1, 2}))
	testkit.OK(t, errors.Join(wrong.End(), pub.End()))
	var got []any
	for sample, err := range sub.Samples(testkit.Context(t)) {
		if err == nil {
			got = append(got, *sample.Value())
		} else if errors.Is(err, ipc.ErrIncompatible) {
			got = append(got, "refused")
		} else if errors.Is(err, io.EOF) {
			break
		}
	}
	testkit.Equal(t, "received", fmt.Sprint(got), "[refused {1 2}]")
	testkit.Equal(t, "held", sub.Stats().Held, 0)
}

func TestNothingAllocates(t *testing.T) {
	_, pub, sub := pair(t, ipc.PublisherConfig{})
	ctx := t.Context()
	testkit.Equal(t, "allocations", testing.AllocsPerRun(1000, func() {
		testkit.Must(pub.Put(ctx, point{1, 2}))
		testkit.Must(sub.Recv(ctx)).Release()
	}), 0)
}

func TestHandlesHaveTheMethodsOfPlainOnes(t *testing.T) {
	session, pub, sub := pair(t, ipc.PublisherConfig{})
	ctx := t.Context()
	testkit.OK(t, pub.WaitSubscribers(ctx, 1))
	other := testkit.Must(typed.DeclarePublisher[point](session, "other", ipc.PublisherConfig{}))
	testkit.Equal(t, "matched before Add", other.HasSubscribers(), false)
	testkit.OK(t, sub.Add("other"))
	testkit.Equal(t, "matched after Add", other.HasSubscribers(), true)
	testkit.OK(t, sub.Remove("other"))
	testkit.Equal(t, "matched after Remove", other.HasSubscribers(), false)

	testkit.Must(pub.Put(ctx, point{1, 2}))
	<-sub.Ready()
	testkit.OK(t, sub.Drain())
	testkit.Equal(t, "reached after Drain", testkit.Must(pub.Put(ctx, point{3, 4})), 0)
	testkit.Equal(t, "published", pub.Stats().Published, 2)
	sample := testkit.Must(sub.TryRecv())
	testkit.Equal(t, "source", sample.Source(), pub.Source())
	sample.Release()

	testkit.OK(t, pub.Close())
	_, err := pub.TryLoan()
	testkit.Is(t, err, ipc.ErrClosed)
	testkit.OK(t, sub.Close())
	_, err = sub.TryRecv()
	testkit.Is(t, err, ipc.ErrClosed)
}
