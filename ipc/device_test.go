package ipc_test

import (
	"io"
	"os"
	"testing"

	"github.com/samepage-ipc/samepage/internal/device"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

type closerFunc func() error

func (f closerFunc) Close() error { return f() }

// watchState gives a mapping a state, and returns a channel that gets the pool's first byte when that is closed.
func watchState(mapping *device.Mapping) <-chan byte {
	closed := make(chan byte, 1)
	testkit.Must(mapping.State(func(m *device.Mapping) (io.Closer, error) {
		return closerFunc(func() error { closed <- m.Pool()[0]; return nil }), nil
	}))
	return closed
}

func TestADeviceMappingLastsAsLongAsItsPool(t *testing.T) {
	f := ipctest.New(t)
	hooks := ipctest.Device
	file := testkit.Must(os.Open(os.DevNull))
	sub := f.Subscriber("k", ipc.SubscriberConfig{})
	options := device.Options{Untouched: true, Files: []*os.File{file}}
	pub, publishers, err := hooks.DeclarePublisher(f.Open(), "k", ipc.PublisherConfig{Slots: 1, SlotBytes: 1}, options)
	testkit.OK(t, err)
	loan := testkit.Must(pub.TryLoan(1))
	loan.Bytes()[0] = 7
	hooks.Reserve(loan)
	testkit.Must(pub.TryPublish(loan))
	sample := testkit.Must(sub.Recv(f.Ctx))
	second := sample.Retain()
	subscribers := hooks.MappingOf(second)
	publishersByte, subscribersByte := watchState(publishers), watchState(subscribers)
	testkit.Equal(t, "same file", os.SameFile(testkit.Must(subscribers.Files()[0].Stat()), testkit.Must(file.Stat())), true)

	sample.Release()
	testkit.OK(t, pub.Close())
	testkit.OK(t, file.Close())
	testkit.OK(t, sub.Close())
	for _, mapping := range []*device.Mapping{publishers, subscribers} { // still open, and with their first states
		testkit.Must(mapping.State(nil))
	}
	second.Release()
	testkit.Equal(t, "the subscriber's byte", <-subscribersByte, 7)
	hooks.Unreserve(loan)
	testkit.Equal(t, "the publisher's byte", <-publishersByte, 7)
	_, err = subscribers.State(nil)
	testkit.Is(t, err, os.ErrClosed)
}

func TestBadDeviceFilesAreRefused(t *testing.T) {
	s := ipctest.New(t).Open()
	for _, files := range [][]*os.File{{nil}, {os.Stdin, os.Stdin, os.Stdin, os.Stdin, os.Stdin}} {
		_, _, err := ipctest.Device.DeclarePublisher(s, "k", ipc.PublisherConfig{}, device.Options{Files: files})
		testkit.Is(t, err, ipc.ErrInvalid)
		testkit.Mentions(t, err, "Files")
	}
}
