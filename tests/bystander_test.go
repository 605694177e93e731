package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// bystander has a Ring on every key but one, for which it has a FIFO, and a publisher.
var bystander = testkit.Role("bystander", func(p *testkit.Parent) error {
	if nofile := uint64(p.Int(2)); nofile != 0 {
		testkit.Check(unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: nofile, Max: nofile}))
	}
	session := ipctest.Join(p)
	ring := testkit.Must(session.DeclareSubscriber("k/**", ipctest.Ring(p.Int(1))))
	testkit.Must(session.DeclareSubscriber("lossless", ipctest.FIFO(4)))
	testkit.Must(session.DeclarePublisher("own", ipc.PublisherConfig{}))
	for p.Send("declared"); ; {
		switch p.ReadLine() {
		case "pools":
			ring.Stats()
			p.Send(pooled())
		case "count":
			var last byte
			for s, err := ring.TryRecv(); err != ipc.ErrEmpty; s, err = ring.TryRecv() { //nolint:errorlint // it is bare
				testkit.Check(err)
				last = s.Payload()[0]
				s.Release()
			}
			stats := ring.Stats()
			p.Send(stats.Received, stats.Missed, last)
		default:
			return nil
		}
	}
})

// pooled returns the memory of the pools that this process maps. Only root may ask.
func pooled() (bytes int64) {
	inodes := map[uint64]bool{}
	for _, name := range testkit.Must(filepath.Glob("/proc/self/map_files/*")) {
		var stat unix.Stat_t
		if target, _ := os.Readlink(name); strings.Contains(target, "samepage/pool") && unix.Stat(name, &stat) == nil && !inodes[stat.Ino] {
			inodes[stat.Ino] = true
			bytes += stat.Blocks * 512
		}
	}
	return bytes
}

func (f *fixture) bystander(capacity, nofile int) *testkit.Child {
	child := f.Start(bystander, capacity, nofile)
	child.Expect("declared")
	return child
}

// count returns what a bystander has received and missed, which must add up, and the first byte of its last sample.
func (f *fixture) count(child *testkit.Child, published int) (received, last int) {
	f.T.Helper()
	var missed int
	child.Send("count")
	child.Scan(&received, &missed, &last)
	testkit.Equal(f.T, "received and missed", received+missed, published)
	return received, last
}

func (f *fixture) unlinkedRings() (rings int) {
	for _, p := range testkit.Must(ipc.Inspect(f.Ctx, ipc.InspectConfig{Dir: f.Dir})).Publishers {
		rings += len(p.Unlinked)
	}
	return rings
}

func TestAStoppedRingFailsNoPublisher(t *testing.T) {
	const publishers = 4200 // more than a backlog
	f := newParallelFixture(t)
	child := f.bystander(1, 0)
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
	testkit.Equal(t, "Rings without a link", f.unlinkedRings(), 1)

	child.Continue()
	f.count(child, publishers+1)
	f.Put(last, "\x03", 1)
	_, newest := f.count(child, publishers+2)
	testkit.Equal(t, "the newest", newest, 3)
	testkit.Equal(t, "Rings without a link", f.unlinkedRings(), 0)
}

func TestWakeUpsKeepOutNoLink(t *testing.T) {
	f := newParallelFixture(t)
	child := f.bystander(1, 0)
	child.Stop()
	session := f.Open()
	for range 2100 {
		testkit.OK(t, testkit.Must(session.DeclareSubscriber("own", ipc.SubscriberConfig{})).Close())
	}
	for _, key := range []string{"k/a", "lossless"} {
		testkit.Equal(t, "reached", testkit.Must(session.Put(f.Ctx, key, []byte{1})), 1)
	}
}

func TestARingThatIsShortOfDescriptorsMissesTheRest(t *testing.T) {
	testkit.SkipIfEmulated(t, "each view keeps a descriptor there")
	const publishers = 200
	f := newFixture(t)
	session := f.Open()
	var pubs []*ipc.Publisher
	for i := range publishers {
		pubs = append(pubs, f.PublisherIn(session, fmt.Sprint("k/", i), ipc.PublisherConfig{}))
	}
	child := f.bystander(publishers, 128)
	for _, pub := range pubs {
		testkit.Must(pub.Put(f.Ctx, []byte{1}))
	}
	received, _ := f.count(child, publishers)
	testkit.Equal(t, fmt.Sprint("whether ", received, " is most of what it has room for"), received > 64 && received < 128, true)
}

// feed has publishers and few descriptors, and says how many subscribers a sample from each reaches in all.
var feed = testkit.Role("feed", func(p *testkit.Parent) error {
	testkit.Check(unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 256, Max: 256}))
	session := ipctest.Join(p)
	var pubs []*ipc.Publisher
	for i := range 80 {
		pubs = append(pubs, testkit.Must(session.DeclarePublisher(fmt.Sprint("k/", i), ipc.PublisherConfig{})))
	}
	defer func() {
		for _, pub := range pubs {
			testkit.Check(pub.End())
		}
	}()
	for p.Send("declared"); p.ReadLine() == "put"; {
		reached := 0
		for _, pub := range pubs {
			reached += testkit.Must(pub.Put(context.Background(), []byte{1}))
		}
		p.Send(reached)
	}
	return nil
})

func TestAnObserverLeavesAFeedItsDescriptors(t *testing.T) {
	testkit.SkipIfEmulated(t, "each view keeps a descriptor there")
	f := newFixture(t)
	old := f.Subscriber("k/*", ipctest.FIFO(8))
	child := f.Start(feed)
	child.Expect("declared")
	converse(child, "put", "80")

	observer := f.Subscriber("k/*", ipctest.Ring(1))
	var reached, more int
	child.Send("put")
	child.Scan(&reached)
	testkit.Equal(t, "some and not all have reached the observer", reached > 80 && reached < 160, true)
	late := f.Subscriber("k/0", ipctest.FIFO(8))
	child.Send("put")
	child.Scan(&more)
	f.Take(late)
	testkit.Equal(t, "waiting for the old subscriber", old.Stats().Waiting, 240)
	stats := observer.Stats()
	testkit.Equal(t, "missed and waiting", int(stats.Missed)+stats.Waiting, 160)
	testkit.Equal(t, "Rings without a link", f.unlinkedRings(), 161-more)
}

func TestRingsGiveWayToALaterFIFO(t *testing.T) {
	testkit.SkipIfEmulated(t, "each view keeps a descriptor there")
	f := newFixture(t)
	first, second := f.Subscriber("k/*", ipctest.Ring(1)), f.Subscriber("none", ipctest.Ring(1))
	child := f.Start(feed)
	child.Expect("declared")
	for i := range 80 { // none of these may cost the feed a descriptor of its own
		testkit.OK(t, second.Add(fmt.Sprint("k/", i)))
	}
	child.Send("put")
	child.ReadLine()
	recorder := f.Subscriber("k/*", ipctest.FIFO(8))
	child.Send("put")
	child.ReadLine()
	testkit.Equal(t, "waiting for the recorder", recorder.Stats().Waiting, 80)
	for _, ring := range []*ipc.Subscriber{first, second} {
		stats := ring.Stats()
		testkit.Equal(t, "missed and waiting", int(stats.Missed)+stats.Waiting, 160)
	}
}

func TestARingThatHasGivenWayHearsOfEveryEnd(t *testing.T) {
	testkit.SkipIfEmulated(t, "each view keeps a descriptor there")
	for cause, leave := range map[ipc.Cause]func(*testkit.Child){
		ipc.Ended: func(c *testkit.Child) { c.Send("end") }, ipc.Died: (*testkit.Child).Kill,
	} {
		t.Run(cause.String(), func(t *testing.T) {
			f := newParallelFixture(t)
			ring := f.Subscriber("k/*", ipc.SubscriberConfig{ReportEnds: true})
			member := f.Subscriber("k/*", ipc.SubscriberConfig{Queue: ipc.Ring(1), Group: "crew"})
			child := f.Start(feed)
			child.Expect("declared")
			recorder := f.Subscriber("k/*", ipctest.FIFO(8))
			child.Send("put")
			child.ReadLine()
			testkit.Equal(t, "waiting for the recorder", recorder.Stats().Waiting, 80)
			testkit.Equal(t, "some links have been given up", ring.Stats().Waiting < 80, true)
			testkit.Equal(t, "the member has missed some", member.Stats().Missed > 0, true)
			testkit.Eventually(t, func() bool { return ring.Stats().Publishers == 80 })
			leave(child)
			for remaining := 79; remaining >= 0; {
				s, err := ring.Recv(f.Ctx)
				s.Release()
				if end, isEnd := errors.AsType[*ipc.EndError](err); isEnd {
					testkit.Equal(t, "cause and remaining", fmt.Sprint(end.Cause, end.Remaining), fmt.Sprint(cause, remaining))
					remaining--
				} else {
					testkit.OK(t, err)
				}
			}
		})
	}
}

// unprivileged publishes from many short-lived publishers, as a user whose descriptors in flight are limited.
var unprivileged = testkit.Role("unprivileged", func(p *testkit.Parent) error {
	testkit.Check(unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 1024, Max: 1024}))
	if err := syscall.Setuid(54321); err != nil {
		p.Send(err)
		return nil
	}
	p.Send(nil)
	session := ipctest.Join(p)
	for range 200 {
		pub := testkit.Must(session.DeclarePublisher("k/a", ipc.PublisherConfig{}))
		testkit.Must(pub.Put(context.Background(), []byte{1}))
		testkit.Check(pub.Close())
		p.Send("published")
		p.ReadLine()
	}
	return nil
})

func TestStoppedRingsLeaveAUserItsDescriptorsInFlight(t *testing.T) {
	f := newFixture(t)
	testkit.OK(t, errors.Join(os.Chmod(filepath.Dir(f.Dir), 0o755), os.Chmod(f.Dir, 0o777)))
	var rings []*testkit.Child
	for range 5 {
		rings = append(rings, f.bystander(1, 0))
		rings[len(rings)-1].Stop()
	}
	recorder := f.Subscriber("k/a", ipctest.FIFO(1))
	child := f.Start(unprivileged)
	if answer := child.ReadLine(); answer != "<nil>" {
		t.Skip("it needs root: ", answer)
	}
	for range 200 {
		child.Expect("published")
		f.Expect(recorder, "\x01")
		child.Send("next")
	}
	for _, ring := range rings {
		ring.Continue()
		f.count(ring, 200)
	}
}

func TestARunningRingIsNotTakenForStopped(t *testing.T) {
	f := newFixture(t)
	sub, session := f.Subscriber("k", ipc.SubscriberConfig{}), f.Open()
	for range 10 {
		large := f.PublisherIn(session, "k", ipc.PublisherConfig{})
		testkit.Must(large.TryPublish(f.Loan(large, 256*mib)))
		testkit.OK(t, large.Close())
		f.Take(sub).Release()
	}
}

// refuse makes a stopped child's Rings do without new links, until its session has run.
func (f *fixture) refuse(child *testkit.Child) {
	child.Stop()
	large := f.Publisher("k/large", ipc.PublisherConfig{PoolBytes: 300 * mib})
	testkit.Must(large.TryPublish(f.Loan(large, 300*mib)))
	testkit.OK(f.T, large.End())
}

func TestHistoryMakesUpForWhatARingMissed(t *testing.T) {
	f := newFixture(t)
	child := f.bystander(8, 0)
	f.refuse(child)
	pub := f.Publisher("k/state", ipc.PublisherConfig{History: 2})
	for _, text := range []string{"a", "b", "c", "d"} {
		f.Put(pub, text, 0)
	}
	child.Continue()
	f.count(child, 5)
	f.Put(pub, "e", 1)
	received, _ := f.count(child, 6)
	testkit.Equal(t, "received", received, 4)
}

var untilTheEnd = testkit.Role("until-the-end", func(p *testkit.Parent) error {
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
	child := f.Start(untilTheEnd)
	child.Expect("declared")
	f.refuse(child)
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

func TestAStoppedRingIsChargedForWhatOthersHaveYetToRead(t *testing.T) {
	f := newFixture(t)
	child := f.bystander(1, 0)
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
	f.count(child, 8*5)
}

var ringMember = testkit.Role("ring-member", func(p *testkit.Parent) error {
	sub := testkit.Must(ipctest.Join(p).DeclareSubscriber("k", ipc.SubscriberConfig{Queue: ipc.Ring(4), Group: "crew"}))
	p.Send("declared")
	p.Expect("count")
	p.Send(sub.Stats().Missed)
	p.ReadLine()
	return nil
})

func TestAGroupOfRingsWithoutLinksDropsItsJobs(t *testing.T) {
	f := newFixture(t)
	child := f.Start(ringMember)
	child.Expect("declared")
	child.Stop()
	testkit.OK(t, os.Remove(testkit.Must(filepath.Glob(f.Dir + "/*/rings"))[0]))
	pub := f.Publisher("k", ipc.PublisherConfig{RequireGroup: "crew"})
	f.Put(pub, "dropped", 0)
	other := f.Subscriber("k", ipc.SubscriberConfig{Queue: ipc.Ring(4), Group: "crew"})
	f.Put(pub, "done", 1)
	f.Expect(other, "done")
	testkit.Equal(t, "dropped", pub.Stats().Dropped, 1)
	child.Continue()
	converse(child, "count", "1")
}

var oneShot = testkit.Role("one-shot", func(p *testkit.Parent) error {
	pub := testkit.Must(ipctest.Join(p).DeclarePublisher("k/a", ipc.PublisherConfig{}))
	l := testkit.Must(pub.TryLoan(p.Int(1)))
	l.Bytes()[0] = byte(p.Int(2))
	testkit.Must(pub.TryPublish(l))
	p.Send("published")
	p.ReadLine()
	return nil
})

func TestWhatWaitsForAStoppedRingIsBounded(t *testing.T) {
	const publishers, size = 10, 50 * mib // the pages are never touched
	for name, leave := range map[string]func(f *fixture, stop func()){
		"closed in turn": func(f *fixture, stop func()) {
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
				child := f.Start(oneShot, size, i)
				child.Expect("published")
				child.Kill()
				time.Sleep(10 * time.Millisecond) // it takes 50 ms to tell that a session is stopped
			}
		},
	} {
		for _, stopped := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s/stopped=%t", name, stopped), func(t *testing.T) {
				f := newFixture(t)
				child := f.bystander(publishers, 0)
				want := publishers
				leave(f, func() {
					if stopped {
						child.Stop()
						want = 256*mib/size + 1
					}
				})
				child.Continue()
				received, _ := f.count(child, publishers)
				testkit.Equal(t, "received", received, want)
			})
		}
	}
}

func TestAPublisherThatGoesFreesWhatNobodyCanReceive(t *testing.T) {
	testkit.SkipIfEmulated(t, "its own mappings are not the program's")
	for name, cfg := range map[string]ipc.PublisherConfig{"growing": {History: 8}, "fixed": {Slots: 32, SlotBytes: mib, History: 8}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			child := f.bystander(1, 0)
			child.Stop()
			behind, pub := f.Subscriber("k/a", ipctest.FIFO(32)), f.Publisher("k/a", cfg)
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
			_, last := f.count(child, 32)
			testkit.Equal(t, "the newest", last, 31)
			if pinned == 0 {
				t.Skip("/proc/self/map_files needs root")
			}
			testkit.Equal(t, fmt.Sprint("whether ", pinned, " bytes are two samples"), pinned < 3*mib, true)
		})
	}
}
