package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// runShortOfDescriptors runs two sessions' lives with descriptors short from one
// step on. A step may then fail with ErrLimit, and must succeed once they are back.
func runShortOfDescriptors(dir string, from, spare int) error {
	var (
		ctx     = context.Background()
		a, b    *ipc.Session
		pub     *ipc.Publisher
		sub     *ipc.Subscriber
		restore = func() {}
	)
	for i, step := range []func() error{
		func() (err error) { a, err = ipc.Open(ipc.Config{Dir: dir}); return err },
		func() (err error) { b, err = ipc.Open(ipc.Config{Dir: dir}); return err },
		func() (err error) { pub, err = a.DeclarePublisher("k", ipc.PublisherConfig{}); return err },
		func() (err error) { sub, err = b.DeclareSubscriber("k", ipctest.FIFO(4)); return err },
		func() error {
			reached, err := ipctest.Send(ctx, pub, 1, 1, ipctest.Sized)
			if err == nil && reached != 1 {
				return fmt.Errorf("reached %d subscribers", reached)
			}
			return err
		},
		func() error {
			s, err := sub.TryRecv()
			if err != nil {
				return err
			}
			defer s.Release()
			return ipctest.Intact(s, ipctest.Sized)
		},
		func() error { return sub.Close() },
		func() error { return testkit.ErrOf(ipctest.Send(testkit.Cancelled(), pub, 2, 10, ipctest.Sized)) },
		func() error { return a.Close() },
		func() error { return b.Close() },
	} {
		if i == from {
			restore = testkit.UseUpDescriptors(spare)
		}
		err := step()
		if errors.Is(err, ipc.ErrLimit) {
			restore()
			err = step()
		}
		if err != nil {
			return fmt.Errorf("step %d, with %d descriptors from step %d: %w", i, spare, from, err)
		}
	}
	restore()
	return nil
}

// descriptorLimited tries [runShortOfDescriptors] from every step, and checks that nothing leaks.
var descriptorLimited = testkit.Role("descriptor-limited", func(p *testkit.Parent) error {
	setLimit(unix.RLIMIT_NOFILE, 64)
	before := testkit.Count()
	for from := range 10 {
		for spare := range 9 {
			testkit.Check(runShortOfDescriptors(p.Args[0], from, spare))
			if now := testkit.Count(); now.Descriptors != before.Descriptors || now.Mappings != before.Mappings {
				return fmt.Errorf("with %d descriptors from step %d, %+v became %+v", spare, from, before, now)
			}
		}
	}
	return nil
})

func TestRunningOutOfDescriptorsLosesNothing(t *testing.T) {
	f := newFixture(t)
	f.Start(descriptorLimited).Finish()
	f.Open() // sweeps what could not be deleted at the time
	f.expectEntries(1)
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
	child := startObserver(f, publishers, 128)
	for _, pub := range pubs {
		testkit.Must(pub.Put(f.Ctx, []byte{1}))
	}
	received, _ := child.receiveAll(publishers)
	testkit.Equal(t, fmt.Sprint("whether ", received, " is most of what it has room for"), received > 64 && received < 128, true)
}

// feedRole has 80 publishers and few descriptors. Told to put, it publishes one sample
// from each, and answers with the number of subscribers reached in all.
var feedRole = testkit.Role("feed", func(p *testkit.Parent) error {
	setLimit(unix.RLIMIT_NOFILE, 256)
	session := ipctest.Join(p)
	var pubs []*ipc.Publisher
	for i := range 80 {
		pubs = append(pubs, testkit.Must(session.DeclarePublisher(fmt.Sprint("k/", i), ipc.PublisherConfig{})))
	}
	p.Send("done")
	testkit.Check(serveCommands(p, session, map[string]command{
		"put": func([]string) ([]any, error) {
			reached := 0
			for _, pub := range pubs {
				reached += testkit.Must(pub.Put(context.Background(), []byte{1}))
			}
			return []any{reached}, nil
		},
	}))
	for _, pub := range pubs {
		testkit.Check(pub.End())
	}
	return nil
})

// feed is a child that runs [feedRole]. When it exits, it ends its streams first.
type feed struct{ remote }

func startFeed(f *fixture) feed {
	f.T.Helper()
	child := feed{remote{f.Start(feedRole), f.T}}
	child.awaitDone()
	return child
}

func (c feed) putFromEach() (reached int) {
	c.t.Helper()
	c.Send("put")
	c.Scan(&reached)
	return reached
}

// A publisher that is short of descriptors links only some Rings, and keeps enough for a FIFO.
func TestALateRingLeavesAPublisherItsDescriptors(t *testing.T) {
	testkit.SkipIfEmulated(t, "each view keeps a descriptor there")
	f := newFixture(t)
	old := f.Subscriber("k/*", ipctest.FIFO(8))
	child := startFeed(f)
	testkit.Equal(t, "reached", child.putFromEach(), 80)

	ring := f.Subscriber("k/*", ipctest.Ring(1))
	reached := child.putFromEach()
	testkit.Equal(t, "some and not all have reached the Ring", reached > 80 && reached < 160, true)
	late := f.Subscriber("k/0", ipctest.FIFO(8))
	more := child.putFromEach()
	f.Take(late)
	testkit.Equal(t, "waiting for the old subscriber", old.Stats().Waiting, 240)
	stats := ring.Stats()
	testkit.Equal(t, "missed and waiting", int(stats.Missed)+stats.Waiting, 160)
	testkit.Equal(t, "Rings without a link", f.countUnlinkedRings(), 161-more)
}

func TestRingsGiveWayToALaterFIFO(t *testing.T) {
	testkit.SkipIfEmulated(t, "each view keeps a descriptor there")
	f := newFixture(t)
	first := f.Subscriber("k/*", ipctest.Ring(1))
	second := f.Subscriber("none", ipctest.Ring(1))
	child := startFeed(f)
	for i := range 80 { // none of these may cost the feed a descriptor of its own
		testkit.OK(t, second.Add(fmt.Sprint("k/", i)))
	}
	child.putFromEach()
	recorder := f.Subscriber("k/*", ipctest.FIFO(8))
	child.putFromEach()
	testkit.Equal(t, "waiting for the recorder", recorder.Stats().Waiting, 80)
	for _, ring := range []*ipc.Subscriber{first, second} {
		stats := ring.Stats()
		testkit.Equal(t, "missed and waiting", int(stats.Missed)+stats.Waiting, 160)
	}
}

func TestARingThatHasGivenWayHearsOfEveryEnd(t *testing.T) {
	testkit.SkipIfEmulated(t, "each view keeps a descriptor there")
	for cause, leave := range map[ipc.Cause]func(feed){ipc.Ended: feed.exit, ipc.Died: feed.Kill} {
		t.Run(cause.String(), func(t *testing.T) {
			f := newParallelFixture(t)
			ring := f.Subscriber("k/*", ipc.SubscriberConfig{ReportEnds: true})
			member := f.Subscriber("k/*", ipc.SubscriberConfig{Queue: ipc.Ring(1), Group: workers})
			child := startFeed(f)
			recorder := f.Subscriber("k/*", ipctest.FIFO(8))
			child.putFromEach()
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

// unprivilegedPublisher publishes from many short-lived publishers, as a user
// whose descriptors in flight are limited.
var unprivilegedPublisher = testkit.Role("unprivileged-publisher", func(p *testkit.Parent) error {
	setLimit(unix.RLIMIT_NOFILE, 1024)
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

// The kernel limits the descriptors that one user has sent and nobody has yet received.
// Stopped Rings must not use up that limit.
func TestStoppedRingsLeaveAUserItsDescriptorsInFlight(t *testing.T) {
	f := newFixture(t)
	testkit.OK(t, errors.Join(os.Chmod(filepath.Dir(f.Dir), 0o755), os.Chmod(f.Dir, 0o777)))
	var rings []observer
	for range 5 {
		rings = append(rings, startObserver(f, 1, 0))
		rings[len(rings)-1].Stop()
	}
	recorder := f.Subscriber("k/a", ipctest.FIFO(1))
	child := f.Start(unprivilegedPublisher)
	skipIfChildCannot(t, child, "change its user")
	for range 200 {
		child.Expect("published")
		f.Expect(recorder, "\x01")
		child.Send("next")
	}
	for _, ring := range rings {
		ring.Continue()
		ring.receiveAll(200)
	}
}
