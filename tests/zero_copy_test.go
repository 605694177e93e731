package tests

import (
	"os"
	"runtime/debug"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestSubscriberReadsThePublishersOwnBytes(t *testing.T) {
	testkit.SkipInCheckMode(t, "writing to a published loan faults")
	f := newFixture(t)
	sub := f.Subscriber("same", ipctest.FIFO(1))
	pub := f.Publisher("same", ipc.PublisherConfig{})
	for _, size := range []int{1, 64, 100, page - 1, page, 4 << 20} {
		l := f.Loan(pub, size)
		written := l.Bytes()
		testkit.Equal(t, "capacity of a loan", cap(written), size)
		testkit.Must(pub.Publish(f.Ctx, l))
		s := f.Take(sub)
		read := s.Payload()
		testkit.Equal(t, "capacity of a payload", cap(read), size)

		ipctest.Fill(written, 7) // after the publish, so a copy would not show it
		testkit.OK(t, ipctest.Verify(read, 7, size))
		alignment := uintptr(64)
		if size >= page {
			alignment = page
		}
		testkit.Equal(t, "misalignment", uintptr(unsafe.Pointer(&read[0]))%alignment, 0)
		s.Release()
	}
}

func TestWritingToAPayloadFaults(t *testing.T) {
	f := newFixture(t)
	writer := f.remoteSubscriber("sealed", "fifo", 1)
	witness := f.Subscriber("sealed", ipctest.FIFO(1))
	f.send(f.Publisher("sealed", ipc.PublisherConfig{}), 1, 1, page, 2)
	writer.hold(1)
	writer.startWrite()
	if writer.Wait() == 0 || !strings.Contains(writer.Stderr(), "SIGSEGV") {
		t.Fatal("the write did not fault")
	}
	f.consume(witness, 1, 1, page)
}

func TestPayloadIsReadOnlyWithinOneSession(t *testing.T) {
	f := newFixture(t)
	s := f.Open()
	sub := f.SubscriberIn(s, "sealed", ipctest.FIFO(1))
	f.send(f.PublisherIn(s, "sealed", ipc.PublisherConfig{}), 1, 1, os.Getpagesize(), 1)
	payload := f.Take(sub).Payload()
	testkit.Is(t, unix.Mprotect(payload, unix.PROT_READ|unix.PROT_WRITE), unix.EACCES)
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	testkit.Panics(t, func() { payload[0]++ }, "invalid memory address")
}
