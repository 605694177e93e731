package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// observerRole has a Ring on "k/**", a FIFO on "lossless", and a publisher of "own".
// Its arguments are the Ring's capacity, and a limit on descriptors or 0.
var observerRole = testkit.Role("observer", func(p *testkit.Parent) error {
	if descriptors := p.Int(2); descriptors != 0 {
		setLimit(unix.RLIMIT_NOFILE, uint64(descriptors))
	}
	session := ipctest.Join(p)
	ring := testkit.Must(session.DeclareSubscriber("k/**", ipctest.Ring(p.Int(1))))
	testkit.Must(session.DeclareSubscriber("lossless", ipctest.FIFO(4)))
	testkit.Must(session.DeclarePublisher("own", ipc.PublisherConfig{}))
	p.Send("done")
	return serveCommands(p, session, map[string]command{
		"pools": func([]string) ([]any, error) {
			ring.Stats() // which takes the links that wait
			return []any{mappedPoolBytes()}, nil
		},
		"drain": func([]string) ([]any, error) {
			var last byte
			for {
				s, err := ring.TryRecv()
				if err == ipc.ErrEmpty { //nolint:errorlint // it is documented to come unwrapped
					stats := ring.Stats()
					return []any{stats.Received, stats.Missed, last}, nil
				}
				if err != nil {
					return nil, err
				}
				last = s.Payload()[0]
				s.Release()
			}
		},
	})
})

// mappedPoolBytes returns the memory of the pools that this process maps. Only root may ask.
func mappedPoolBytes() (bytes int64) {
	counted := map[uint64]bool{} // by inode
	for _, name := range testkit.Must(filepath.Glob("/proc/self/map_files/*")) {
		target, _ := os.Readlink(name)
		if !strings.Contains(target, "samepage/pool") {
			continue
		}
		var stat unix.Stat_t
		if err := unix.Stat(name, &stat); err == nil && !counted[stat.Ino] {
			counted[stat.Ino] = true
			bytes += stat.Blocks * 512
		}
	}
	return bytes
}

// observer is a child that runs [observerRole].
type observer struct{ remote }

func startObserver(f *fixture, capacity, descriptors int) observer {
	f.T.Helper()
	o := observer{remote{f.Start(observerRole, capacity, descriptors), f.T}}
	o.awaitDone()
	return o
}

// receiveAll empties the Ring, whose received and missed samples must then add up to what
// was published. It returns the number received so far, and the first byte of the last.
func (o observer) receiveAll(published int) (received, last int) {
	o.t.Helper()
	var missed int
	o.Send("drain")
	o.Scan(&received, &missed, &last)
	testkit.Equal(o.t, "received and missed", received+missed, published)
	return received, last
}

// countUnlinkedRings returns how many pairs of a publisher and a Ring match without a link.
func (f *fixture) countUnlinkedRings() (rings int) {
	for _, p := range testkit.Must(ipc.Inspect(f.Ctx, ipc.InspectConfig{Dir: f.Dir})).Publishers {
		rings += len(p.Unlinked)
	}
	return rings
}

// Once a stopped session's backlog is full, publishers go on without a link to its Ring, and
// count what it misses. Its FIFO is still reached, and the link is made when it runs again.
func TestAStoppedRingFailsNoPublisher(t *testing.T) {
	const publishers = 4200 // more than a backlog
	f := newParallelFixture(t)
	child := startObserver(f, 1, 0)
	child.Stop()
	session := f.Open()
	healthy := f.SubscriberIn(session, "k/a", ipc.SubscriberConfig{})
	for range publishers {
		pub := testkit.Must(session.DeclarePublisher("k/a", ipc.PublisherConfig{}))
		testkit.Must(pub.Put(f.Ctx, []byte{1}))
		testkit.Must(healthy.TryRecv()).Release()
		testkit.OK(t, pub.Close())
	}
	f.Put(f.Publisher("lossless", ipc.PublisherConfig{}), "a", 1)
	last := f.Publisher("k/b", ipc.PublisherConfig{})
	f.Put(last, "\x02", 0)
	testkit.Equal(t, "Rings without a link", f.countUnlinkedRings(), 1)

	child.Continue()
	child.receiveAll(publishers + 1)
	f.Put(last, "\x03", 1)
	_, newest := child.receiveAll(publishers + 2)
	testkit.Equal(t, "the newest", newest, 3)
	testkit.Equal(t, "Rings without a link", f.countUnlinkedRings(), 0)
}

// Each new subscriber wakes the sessions that publish its key. Those connections must
// leave room for links.
func TestWakeUpsDoNotFillAStoppedSessionsBacklog(t *testing.T) {
	f := newParallelFixture(t)
	child := startObserver(f, 1, 0)
	child.Stop()
	session := f.Open()
	for range 2100 {
		testkit.OK(t, testkit.Must(session.DeclareSubscriber("own", ipc.SubscriberConfig{})).Close())
	}
	for _, key := range []string{"k/a", "lossless"} {
		testkit.Equal(t, "reached", testkit.Must(session.Put(f.Ctx, key, []byte{1})), 1)
	}
}

// Each publisher leaves as much memory as a stopped session may keep alive, yet none is refused.
func TestARunningRingIsNotTakenForStopped(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipc.SubscriberConfig{})
	session := f.Open()
	for range 10 {
		large := f.PublisherIn(session, "k", ipc.PublisherConfig{})
		testkit.Must(large.TryPublish(f.Loan(large, 256*mib)))
		testkit.OK(t, large.Close())
		f.Take(sub).Release()
	}
}

// refuseLinks stops a child, and makes its Rings do without new links until its session has
// run again. It does so by leaving it more memory than a stopped session may keep alive.
func refuseLinks(f *fixture, child *testkit.Child) {
	child.Stop()
	large := f.Publisher("k/large", ipc.PublisherConfig{PoolBytes: 300 * mib})
	testkit.Must(large.TryPublish(f.Loan(large, 300*mib)))
	testkit.OK(f.T, large.End())
}

func TestHistoryMakesUpForWhatARingMissed(t *testing.T) {
	f := newFixture(t)
	child := startObserver(f, 8, 0)
	refuseLinks(f, child.Child)
	pub := f.Publisher("k/state", ipc.PublisherConfig{History: 2})
	for _, text := range []string{"a", "b", "c", "d"} {
		f.Put(pub, text, 0)
	}
	child.Continue()
	child.receiveAll(5)
	f.Put(pub, "e", 1)
	received, _ := child.receiveAll(6)
	testkit.Equal(t, "received", received, 4)
}

// endReporter expects three publishers, and reports the end of each.
var endReporter = testkit.Role("end-reporter", func(p *testkit.Parent) error {
	sub := testkit.Must(ipctest.Join(p).DeclareSubscriber("k/*", ipc.SubscriberConfig{Publishers: 3}))
	p.Send("declared")
	for _, err := range sub.Samples(context.Background()) {
		if end, isEnd := errors.AsType[*ipc.EndError](err); isEnd {
			p.Send(end.Cause, end.Remaining)
		}
	}
	return nil
})

func TestARingWithoutALinkHearsOfEnds(t *testing.T) {
	f := newFixture(t)
	child := f.Start(endReporter)
	child.Expect("declared")
	refuseLinks(f, child)
	testkit.OK(t, f.Publisher("k/a", ipc.PublisherConfig{}).Close())
	testkit.OK(t, f.Publisher("k/b", ipc.PublisherConfig{}).End())
	child.Continue()
	var causes []string
	for remaining := 2; remaining >= 0; remaining-- {
		cause, rest, _ := strings.Cut(child.ReadLine(), " ")
		testkit.Equal(t, "remaining", rest, fmt.Sprint(remaining))
		causes = append(causes, cause)
	}
	slices.Sort(causes)
	testkit.Equal(t, "causes", fmt.Sprint(causes), "[closed ended ended]")
}

// Removing the member's socket for Rings leaves the publisher no way to link to it.
func TestAGroupOfRingsWithoutLinksDropsItsJobs(t *testing.T) {
	f := newFixture(t)
	child := f.remoteMember("ring", 4)
	child.Stop()
	testkit.OK(t, os.Remove(testkit.Must(filepath.Glob(f.Dir + "/*/rings"))[0]))
	pub := f.Publisher("k", ipc.PublisherConfig{RequireGroup: workers})
	f.Put(pub, "dropped", 0)
	other := f.Subscriber("k", ipc.SubscriberConfig{Queue: ipc.Ring(4), Group: workers})
	f.Put(pub, "done", 1)
	f.Expect(other, "done")
	testkit.Equal(t, "dropped", pub.Stats().Dropped, 1)
	child.Continue()
	child.expectCounts(0, 1, 0)
}

// oneShotPublisher publishes one sample, of a given size and first byte, and waits to be killed.
var oneShotPublisher = testkit.Role("one-shot-publisher", func(p *testkit.Parent) error {
	pub := testkit.Must(ipctest.Join(p).DeclarePublisher("k/a", ipc.PublisherConfig{}))
	l := testkit.Must(pub.TryLoan(p.Int(1)))
	l.Bytes()[0] = byte(p.Int(2))
	testkit.Must(pub.TryPublish(l))
	p.Send("published")
	p.ReadLine()
	return nil
})

// However its publishers go, a stopped Ring keeps only about 256 MiB of their pools alive.
// A running one gets everything.
func TestWhatWaitsForAStoppedRingIsBounded(t *testing.T) {
	const publishers, size = 10, 50 * mib // the pages are never touched
	for name, leave := range map[string]func(f *fixture, stop func()){
		"closed one by one": func(f *fixture, stop func()) {
			stop()
			for i := range publishers {
				pub := f.Publisher("k/a", ipc.PublisherConfig{})
				testkit.Must(pub.TryPublish(f.Loan(pub, size)))
				testkit.Equal(f.T, fmt.Sprint("closing ", i), pub.Close(), nil)
			}
		},
		"linked before the stop": func(f *fixture, stop func()) {
			session := f.Open()
			var pubs []*ipc.Publisher
			for range publishers {
				pubs = append(pubs, f.PublisherIn(session, "k/a", ipc.PublisherConfig{}))
			}
			stop()
			for _, pub := range pubs {
				testkit.Must(pub.TryPublish(f.Loan(pub, size)))
			}
			testkit.OK(f.T, session.Close())
		},
		"killed": func(f *fixture, stop func()) {
			stop()
			for i := range publishers {
				child := f.Start(oneShotPublisher, size, i)
				child.Expect("published")
				child.Kill()
				time.Sleep(10 * time.Millisecond) // it takes 50 ms to tell that a session is stopped
			}
		},
	} {
		for _, stopped := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s/stopped=%t", name, stopped), func(t *testing.T) {
				f := newFixture(t)
				child := startObserver(f, publishers, 0)
				want := publishers
				leave(f, func() {
					if stopped {
						child.Stop()
						want = 256*mib/size + 1
					}
				})
				child.Continue()
				received, _ := child.receiveAll(publishers)
				testkit.Equal(t, "received", received, want)
			})
		}
	}
}

// A pool cannot shrink at Close while another subscriber is behind, so all of it counts
// toward what the stopped session keeps alive.
func TestAStoppedRingIsChargedForWhatOthersHaveYetToRead(t *testing.T) {
	f := newFixture(t)
	child := startObserver(f, 1, 0)
	child.Stop()
	recorder := f.Subscriber("k/a", ipctest.FIFO(8))
	reached := 0
	for range 8 {
		pub := f.Publisher("k/a", ipc.PublisherConfig{})
		for range 5 {
			reached += testkit.Must(pub.TryPublish(f.Loan(pub, 30*mib))) - 1
		}
		testkit.OK(t, pub.Close())
		releaseWaiting(recorder)
		time.Sleep(30 * time.Millisecond)
	}
	testkit.Equal(t, "samples of the pools that it keeps alive", reached, 2*5)
	child.Continue()
	child.receiveAll(8 * 5)
}

func TestAPublisherThatGoesFreesWhatNobodyCanReceive(t *testing.T) {
	testkit.SkipIfEmulated(t, "its own mappings are not the program's")
	for name, cfg := range map[string]ipc.PublisherConfig{"growing": {History: 8}, "fixed": {Slots: 32, SlotBytes: mib, History: 8}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			child := startObserver(f, 1, 0)
			child.Stop()
			behind := f.Subscriber("k/a", ipctest.FIFO(32))
			pub := f.Publisher("k/a", cfg)
			for i := range 32 {
				f.putFilled(pub, mib, byte(i))
			}
			held := f.Take(behind)
			testkit.OK(t, behind.Close())
			testkit.OK(t, pub.Close())
			child.Continue()
			var pinned int
			child.Send("pools")
			child.Scan(&pinned)
			f.expectFilled(held, mib, 0)
			_, last := child.receiveAll(32)
			testkit.Equal(t, "the newest", last, 31)
			if pinned == 0 {
				t.Skip("/proc/self/map_files needs root")
			}
			testkit.Equal(t, fmt.Sprint("whether ", pinned, " bytes are two samples"), pinned < 3*mib, true)
		})
	}
}
