package tests

import (
	"fmt"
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

func TestMillionMixedMessagesThroughSmallFIFO(t *testing.T) {
	const count = 1_000_000
	f := newFixture(t)
	sub := f.Subscriber("stream", ipctest.FIFO(32))
	pub := f.remotePublisher("stream", 256<<10)
	pub.Send("send", 1, count, mixed)
	// A loaded machine may need longer than the fixture's patience.
	testkit.OK(t, ipctest.Consume(t.Context(), sub, 1, count, ipctest.Sized))
	pub.done()
	f.expectCounts(sub, ipc.SubscriberStats{Received: count, Publishers: 1})
}

func TestOnePublisherToSeveralProcesses(t *testing.T) {
	const count = 5000
	f := newFixture(t)
	pub := f.Publisher("stream", ipc.PublisherConfig{PoolBytes: 256 << 10})
	var subs []peer
	for _, capacity := range []int{1, 7, 4096} {
		sub := f.remoteSubscriber("stream", "fifo", capacity)
		sub.Send("consume", 1, count, mixed)
		subs = append(subs, sub)
	}
	f.send(pub, 1, count, mixed, len(subs))
	for _, sub := range subs {
		sub.done()
	}
	testkit.Equal(t, "stats", pub.Stats(), ipc.PublisherStats{Published: count, Subscribers: len(subs)})
}

func TestSeveralProcessesToOneSubscriber(t *testing.T) {
	const publishers, count = 4, 10_000
	f := newFixture(t)
	sub := f.Subscriber("stream/*", ipctest.FIFO(8))
	for i := range publishers {
		f.remotePublisher(fmt.Sprint("stream/", i), 256<<10).Send("send", 1, count, mixed)
	}
	last := map[string]uint64{}
	for range publishers * count {
		s, err := sub.Recv(f.Ctx)
		testkit.OK(t, err)
		last[s.Key()]++
		testkit.Equal(t, "sequence", s.Sequence(), last[s.Key()])
		testkit.OK(t, ipctest.Intact(s, ipctest.Sized))
		s.Release()
	}
	f.expectCounts(sub, ipc.SubscriberStats{Received: publishers * count, Publishers: publishers})
}

func TestOrderHoldsAcrossProcesses(t *testing.T) {
	const publishers, rounds = 4, 300
	for name, cfg := range map[string]ipc.SubscriberConfig{"fifo": ipctest.FIFO(rounds), "ring": ipctest.Ring(rounds)} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			eager, idle := f.Subscriber("turns/*", cfg), f.Subscriber("turns/*", cfg)
			check := func(sub *ipc.Subscriber) error {
				for i := range uint64(rounds) {
					s, err := sub.Recv(f.Ctx)
					if err != nil {
						return err
					}
					err = ipctest.Verify(s.Payload(), i, 16)
					if s.Release(); err != nil {
						return fmt.Errorf("out of order: %w", err)
					}
				}
				return nil
			}
			read := crowd(t, 1, func(int) error { return check(eager) })
			var pubs []peer
			for i := range rounds {
				if i%(rounds/publishers) == 0 { // they join while the stream runs
					pubs = append(pubs, f.remotePublisher(fmt.Sprint("turns/", i), 0))
				}
				pubs[ipctest.Sized(i)%len(pubs)].do("send", i, i, 16)
			}
			read()
			testkit.OK(t, check(idle))
		})
	}
}

func TestSamplesOutliveAPublisherThatExitsAtOnce(t *testing.T) {
	for _, how := range []string{"close", "exit"} {
		for _, queue := range []string{"ring", "fifo"} {
			t.Run(how+"/"+queue, func(t *testing.T) {
				f := newFixture(t)
				sub := f.remoteSubscriber("brief", queue, 8)
				sub.Stop() // so it cannot take the link while the publisher lives
				pub := f.remotePublisher("brief", 0)
				pub.do("send", 1, 5, mixed)
				if how == "close" {
					pub.do("close")
				}
				pub.Send("exit")
				pub.Finish()
				sub.Continue()
				sub.do("consume", 1, 5, mixed)
			})
		}
	}
}

func TestWritingToAPayloadFaults(t *testing.T) {
	f := newFixture(t)
	writer, witness := f.remoteSubscriber("sealed", "fifo", 1), f.Subscriber("sealed", ipctest.FIFO(1))
	f.send(f.Publisher("sealed", ipc.PublisherConfig{}), 1, 1, page, 2)
	writer.do("hold", 1, 1)
	writer.Send("scribble")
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
	expectPanic(t, "invalid memory address", func() { payload[0]++ })
}

func TestSubscriberReadsThePublishersOwnBytes(t *testing.T) {
	testkit.SkipInCheckMode(t, "writing to a published loan faults")
	f := newFixture(t)
	sub, pub := f.Subscriber("same", ipctest.FIFO(1)), f.Publisher("same", ipc.PublisherConfig{})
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
