package tests

import (
	"io"
	"os"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

type closerFunc func() error

func (f closerFunc) Close() error { return f() }

// tenantOf returns a channel that gets the first byte of the pool when the tenant is closed.
func tenantOf(annex *ipc.Annex) <-chan byte {
	closed := make(chan byte, 1)
	testkit.Must(annex.Tenant(func(a *ipc.Annex) (io.Closer, error) {
		return closerFunc(func() error { closed <- a.Pool()[0]; return nil }), nil
	}))
	return closed
}

func TestAnAnnexLastsAsLongAsItsPool(t *testing.T) {
	testkit.NoLeaks(t)
	f := newFixture(t)
	file := testkit.Must(os.Open(os.DevNull))
	sub := f.subscriber("k", ipc.SubscriberConfig{})
	pub := f.publisher("k", ipc.PublisherConfig{Slots: 1, SlotBytes: 1, Untouched: true, Files: []*os.File{file}})
	loan := testkit.Must(pub.TryLoan(1))
	loan.Bytes()[0] = 7
	loan.Reserve()
	testkit.Must(pub.TryPublish(loan))
	sample := testkit.Must(sub.Recv(f.ctx))
	second := sample.Retain()
	annex := second.Annex()
	ours, theirs := tenantOf(pub.Annex()), tenantOf(annex)
	testkit.Equal(t, "same file", os.SameFile(testkit.Must(annex.Files()[0].Stat()), testkit.Must(file.Stat())), true)

	sample.Release()
	testkit.OK(t, pub.Close())
	testkit.OK(t, file.Close())
	testkit.OK(t, sub.Close())
	for _, a := range []*ipc.Annex{pub.Annex(), annex} { // still open, and with their first tenants
		testkit.Must(a.Tenant(nil))
	}
	second.Release()
	testkit.Equal(t, "the subscriber's byte", <-theirs, 7)
	loan.Unreserve()
	testkit.Equal(t, "the publisher's byte", <-ours, 7)
	_, err := annex.Tenant(nil)
	testkit.Is(t, err, os.ErrClosed)
}

func TestBadFilesAreRefused(t *testing.T) {
	s := newFixture(t).open()
	for _, files := range [][]*os.File{{nil}, {os.Stdin, os.Stdin, os.Stdin, os.Stdin, os.Stdin}} {
		_, err := s.DeclarePublisher("k", ipc.PublisherConfig{Files: files})
		testkit.Is(t, err, ipc.ErrInvalid)
		testkit.Mentions(t, err, "Files")
	}
}
