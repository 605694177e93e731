package typed_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"testing"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/testproc"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/typed"
)

type (
	point  struct{ X, Y float64 }
	vector struct{ X, Y float64 }
	counts struct{ X, Y int64 }
)

func TestMain(m *testing.M) {
	testproc.Main(m, testproc.Roles{"vector": publishOne(vector{1, 2}), "counts": publishOne(counts{1, 2})})
}

func publishOne[T any](value T) func(*testproc.Parent) error {
	return func(p *testproc.Parent) error {
		session := testproc.Must(ipc.Open(ipc.Config{Dir: p.Args[0]}))
		pub := testproc.Must(typed.DeclarePublisher[T](session, "k", ipc.PublisherConfig{}))
		p.Send("declared")
		p.Expect("publish")
		testproc.Must(pub.Put(context.Background(), value))
		return session.Close()
	}
}

func openSession(t *testing.T, dir string) *ipc.Session {
	session := testproc.Must(ipc.Open(ipc.Config{Dir: dir}))
	t.Cleanup(func() { testproc.OK(t, session.Close()) })
	return session
}

func subscribe(session *ipc.Session) *typed.Subscriber[point] {
	return testproc.Must(typed.DeclareSubscriber[point](session, "k", ipc.SubscriberConfig{Queue: ipc.FIFO(8), ReportEnds: true}))
}

func pair(t *testing.T, cfg ipc.PublisherConfig) (*ipc.Session, *typed.Publisher[point], *typed.Subscriber[point]) {
	session := openSession(t, t.TempDir())
	return session, testproc.Must(typed.DeclarePublisher[point](session, "k", cfg)), subscribe(session)
}

func expectError(t *testing.T, err, want error, mentions ...string) {
	t.Helper()
	testproc.Is(t, err, want)
	for _, text := range mentions {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("%q does not mention %q", err, text)
		}
	}
}

func TestAcrossProcessesInEitherStartOrder(t *testing.T) {
	for _, role := range []string{"vector", "counts"} {
		for _, subscriberFirst := range []bool{true, false} {
			t.Run(fmt.Sprint(role, "/", subscriberFirst), func(t *testing.T) {
				dir := t.TempDir()
				var sub *typed.Subscriber[point]
				if subscriberFirst {
					sub = subscribe(openSession(t, dir))
				}
				child := testproc.Start(t, role, dir)
				child.Expect("declared")
				if !subscriberFirst {
					sub = subscribe(openSession(t, dir))
				}
				child.Send("publish")
				child.Finish()
				sample, err := sub.Recv(testproc.Context(t))
				defer sample.Release()
				if role == "counts" {
					expectError(t, err, ipc.ErrIncompatible, "typed_test.point", "typed_test.counts", `"k"`)
					return
				}
				testproc.OK(t, err)
				testproc.Equal(t, "value", *sample.Value(), point{1, 2})
			})
		}
	}
}

func TestUntypedSamplesAreRefusedAndReleased(t *testing.T) {
	session, pub, sub := pair(t, ipc.PublisherConfig{})
	ctx, encoding := t.Context(), testproc.Must(typed.Encoding[point]())
	testproc.Must(session.Put(ctx, "k", make([]byte, 16)))
	testproc.Must(session.Put(ctx, "k", make([]byte, 16), ipc.WithEncoding("go-type/0")))
	testproc.Must(session.Delete(ctx, "k"))
	testproc.Must(pub.Put(ctx, point{}, ipc.WithEncoding("text/plain")))
	testproc.Must(session.Put(ctx, "k", make([]byte, 17), ipc.WithEncoding(encoding)))
	testproc.Must(session.Put(ctx, "k", make([]byte, 16), ipc.WithEncoding(encoding)))
	for _, text := range []string{"untyped", "go-type/0", "untyped", "text/plain", "17 bytes"} {
		_, err := sub.TryRecv()
		expectError(t, err, ipc.ErrIncompatible, "typed_test.point", text)
	}
	testproc.Equal(t, "held", sub.Stats().Held, 0)
	testproc.Must(sub.TryRecv()).Release()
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
	session := openSession(t, t.TempDir())
	expectRefused[nested](t, session, "nested.Parts[].next")
	expectRefused[struct{ Name string }](t, session, ".Name")
	expectRefused[any](t, session, "interface")
	expectRefused[struct{}](t, session, "no size")
	_, err := typed.DeclarePublisher[point](session, "k", ipc.PublisherConfig{Encoding: "x"})
	expectError(t, err, ipc.ErrInvalid, "Encoding")
}

func TestValuesLieInThePool(t *testing.T) {
	_, pub, sub := pair(t, ipc.PublisherConfig{Slots: 1})
	loan := testproc.Must(pub.TryLoan())
	*loan.Value() = point{3, 4}
	testproc.Must(pub.TryPublish(loan))
	_, err := pub.Publish(t.Context(), loan)
	testproc.Is(t, err, ipc.ErrStale)

	sample := testproc.Must(sub.TryRecv())
	kept := sample.Retain()
	sample.Release()
	testproc.Equal(t, "value", *kept.Value(), point{3, 4})
	testproc.Equal(t, "address", unsafe.Pointer(kept.Value()), unsafe.Pointer(&kept.Payload()[0]))
	_, err = pub.TryLoan()
	testproc.Is(t, err, ipc.ErrExhausted)
	kept.Release()
	testproc.Must(pub.TryLoan()).Discard()
}

func TestSlices(t *testing.T) {
	_, pub, sub := pair(t, ipc.PublisherConfig{})
	loan := testproc.Must(pub.LoanSlice(t.Context(), 3))
	copy(loan.Values(), []point{{1, 2}, {3, 4}, {5, 6}})
	loan.Truncate(2)
	testproc.Must(pub.Publish(t.Context(), loan))
	testproc.Must(pub.PutSlice(t.Context(), []point{{7, 8}}))
	testproc.Must(pub.PutSlice(t.Context(), nil))
	for _, want := range []string{"&{1 2} [{1 2} {3 4}]", "&{7 8} [{7 8}]", "<nil> []"} {
		sample := testproc.Must(sub.TryRecv())
		testproc.Equal(t, "values", fmt.Sprint(sample.Value(), sample.Values()), want)
		sample.Release()
	}
	_, err := pub.LoanSlice(t.Context(), -1)
	testproc.Is(t, err, ipc.ErrInvalid)
	_, err = pub.TryLoanSlice(math.MaxInt/8 + 2) // its size would wrap round to one value's
	testproc.Is(t, err, ipc.ErrTooLarge)
}

func TestSamplesGoesOnAfterAMismatch(t *testing.T) {
	session, pub, sub := pair(t, ipc.PublisherConfig{})
	wrong := testproc.Must(typed.DeclarePublisher[counts](session, "k", ipc.PublisherConfig{}))
	testproc.Must(wrong.Put(t.Context(), counts{}))
	testproc.Must(pub.Put(t.Context(), point{1, 2}))
	testproc.OK(t, errors.Join(wrong.End(), pub.End()))
	var got []any
	for sample, err := range sub.Samples(testproc.Context(t)) {
		if err == nil {
			got = append(got, *sample.Value())
		} else if errors.Is(err, ipc.ErrIncompatible) {
			got = append(got, "refused")
		} else if errors.Is(err, io.EOF) {
			break
		}
	}
	testproc.Equal(t, "received", fmt.Sprint(got), "[refused {1 2}]")
	testproc.Equal(t, "held", sub.Stats().Held, 0)
}

func TestNothingAllocates(t *testing.T) {
	_, pub, sub := pair(t, ipc.PublisherConfig{})
	ctx := t.Context()
	testproc.Equal(t, "allocations", testing.AllocsPerRun(1000, func() {
		testproc.Must(pub.Put(ctx, point{1, 2}))
		testproc.Must(sub.Recv(ctx)).Release()
	}), 0)
}

func TestHandlesAreSteeredAsPlainOnesAre(t *testing.T) {
	session, pub, sub := pair(t, ipc.PublisherConfig{})
	ctx := t.Context()
	testproc.OK(t, pub.WaitSubscribers(ctx, 1))
	other := testproc.Must(typed.DeclarePublisher[point](session, "other", ipc.PublisherConfig{}))
	testproc.Equal(t, "matched before Add", other.HasSubscribers(), false)
	testproc.OK(t, sub.Add("other"))
	testproc.Equal(t, "matched after Add", other.HasSubscribers(), true)
	testproc.OK(t, sub.Remove("other"))
	testproc.Equal(t, "matched after Remove", other.HasSubscribers(), false)

	testproc.Must(pub.Put(ctx, point{1, 2}))
	<-sub.Ready()
	testproc.OK(t, sub.Drain())
	testproc.Equal(t, "reached after Drain", testproc.Must(pub.Put(ctx, point{3, 4})), 0)
	testproc.Equal(t, "published", pub.Stats().Published, 2)
	sample := testproc.Must(sub.TryRecv())
	testproc.Equal(t, "source", sample.Source(), pub.Source())
	sample.Release()

	testproc.OK(t, pub.Close())
	_, err := pub.TryLoan()
	testproc.Is(t, err, ipc.ErrClosed)
	testproc.OK(t, sub.Close())
	_, err = sub.TryRecv()
	testproc.Is(t, err, ipc.ErrClosed)
}
