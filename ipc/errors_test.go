package ipc_test

import (
	"context"
	"errors"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func errorOf[T any](_ T, err error) error { return err }

// Each call could succeed without waiting, and is repeated so that the fast paths are open.
func TestANilContextIsRefused(t *testing.T) {
	f := ipctest.New(t)
	s := f.Open()
	sub := f.Subscriber("k", ipctest.FIFO(64))
	pub := f.PublisherIn(s, "k", ipc.PublisherConfig{})
	var none context.Context
	calls := map[string]func() error{
		"Loan":             func() error { return errorOf(pub.Loan(none, 1)) },
		"LoanBatch":        func() error { return errorOf(pub.LoanBatch(none, 1, make([]ipc.Loan, 1))) },
		"Publish":          func() error { return errorOf(pub.Publish(none, f.Loan(pub, 1))) },
		"Publish with key": func() error { return errorOf(pub.Publish(none, f.Loan(pub, 1), ipc.WithKey("k"))) },
		"PublishBatch":     func() error { return errorOf(pub.PublishBatch(none, []ipc.Loan{f.Loan(pub, 1)})) },
		"Put":              func() error { return errorOf(pub.Put(none, nil)) },
		"Put with key":     func() error { return errorOf(pub.Put(none, nil, ipc.WithKey("k"))) },
		"Flush":            func() error { return pub.Flush(none) },
		"FlushGroups":      func() error { return pub.FlushGroups(none) },
		"WaitSubscribers":  func() error { return pub.WaitSubscribers(none, 1) },
		"Session.Put":      func() error { return errorOf(s.Put(none, "k", nil)) },
		"Session.Delete":   func() error { return errorOf(s.Delete(none, "k")) },
		"Recv":             func() error { return errorOf(sub.Recv(none)) },
		"RecvBatch":        func() error { return errorOf(sub.RecvBatch(none, make([]ipc.Sample, 1))) },
		"Inspect":          func() error { return errorOf(ipc.Inspect(none, ipc.InspectConfig{Dir: f.Dir})) },
	}
	for name, call := range calls {
		f.Put(pub, "a", 1)
		f.Put(pub, "b", 1)
		f.Expect(sub, "a")
		if err := call(); !errors.Is(err, ipc.ErrInvalid) {
			t.Errorf("%s returned %v", name, err)
		}
		f.Expect(sub, "b")
		f.ExpectEmpty(sub)
	}
	testkit.Equal(t, "bytes in use", pub.Stats().BytesInUse, 0)
}

func TestALimitSaysWhetherItMayPass(t *testing.T) {
	f := ipctest.New(t)
	s := f.Open()
	for name, err := range map[string]error{
		"capacity":   errorOf(s.DeclareSubscriber("k", ipctest.FIFO(ipc.MaxCapacity+1))),
		"pool":       errorOf(s.DeclarePublisher("k", ipc.PublisherConfig{PoolBytes: ipc.MaxPoolBytes + 1})),
		"fixed pool": errorOf(s.DeclarePublisher("k", ipc.PublisherConfig{Slots: ipc.MaxCapacity, SlotBytes: ipc.MaxPoolBytes})),
	} {
		if !errors.Is(err, ipc.ErrLimit) || !errors.Is(err, ipc.ErrInvalid) || errors.Is(err, ipc.ErrShortage) {
			t.Errorf("%s: %v should be a limit that never passes", name, err)
		}
	}

	restore := testkit.UseUpDescriptors(0)
	_, err := s.DeclarePublisher("k", ipc.PublisherConfig{})
	restore()
	testkit.Is(t, err, ipc.ErrShortage)
	testkit.Is(t, err, ipc.ErrLimit)
	testkit.Equal(t, "a shortage is a bad argument", errors.Is(err, ipc.ErrInvalid), false)
	f.PublisherIn(s, "k", ipc.PublisherConfig{})
}

func TestAllBadKeysMatchTheSameErrors(t *testing.T) {
	f := ipctest.New(t)
	s := f.Open()
	pub := f.PublisherIn(s, "a/*", ipc.PublisherConfig{})
	sub := f.SubscriberIn(s, "a/*", ipc.SubscriberConfig{})
	for name, err := range map[string]error{
		"DeclarePublisher":        errorOf(s.DeclarePublisher("a//b", ipc.PublisherConfig{})),
		"DeclareSubscriber":       errorOf(s.DeclareSubscriber("", ipc.SubscriberConfig{})),
		"Add":                     sub.Add("/a"),
		"Remove":                  sub.Remove("a?"),
		"Session.Put":             errorOf(s.Put(f.Ctx, "a/*", nil)),
		"Session.Put with no key": errorOf(s.Put(f.Ctx, "", nil)),
		"Session.Delete":          errorOf(s.Delete(f.Ctx, "a/")),
		"no key":                  errorOf(pub.Put(f.Ctx, nil)),
		"a wildcard":              errorOf(pub.Put(f.Ctx, nil, ipc.WithKey("a/*"))),
		"another publisher's key": errorOf(pub.Put(f.Ctx, nil, ipc.WithKey("b/c"))),
		"two keys":                errorOf(pub.Put(f.Ctx, nil, ipc.WithKey("a/b"), ipc.WithKey("a/c"))),
	} {
		if !errors.Is(err, ipc.ErrInvalidKey) || !errors.Is(err, ipc.ErrInvalid) {
			t.Errorf("%s returned %v", name, err)
		}
	}
}
