package situations

import (
	"errors"
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
)

// newSerialFixture is for tests that compute too much to be parallel. It skips the test
// unless a process may have so many descriptors.
func newSerialFixture(t *testing.T, descriptors uint64) *fixture {
	var allowed unix.Rlimit
	testkit.OK(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &allowed))
	if allowed.Max < descriptors {
		t.Skipf("this needs %d descriptors, and the hard limit is %d", descriptors, allowed.Max)
	}
	return &fixture{Fixture: ipctest.New(t)}
}

var (
	manyPublishers  []*ipc.Publisher
	manySubscribers []*ipc.Subscriber

	// declareSubscribers SESSIONS SUBSCRIBERS opens sessions with so many each.
	declareSubscribers = action("declareSubscribers", func(s *state, w words) error {
		for range w.int(0) {
			s.session = testkit.Must(ipc.Open(ipc.Config{Dir: s.dir, Name: s.name}))
			for range w.int(1) {
				s.sub = testkit.Must(s.session.DeclareSubscriber("k", ipc.SubscriberConfig{Queue: ipc.FIFO(1)}))
				manySubscribers = append(manySubscribers, s.sub)
			}
		}
		return nil
	})
	// declarePublishers COUNT declares publishers that send their number, and returns the sum reached.
	declarePublishers = define("declarePublishers", func(s *state, w words) (any, error) {
		total := 0
		for range w.int(0) {
			s.pub = testkit.Must(s.session.DeclarePublisher("k", ipc.PublisherConfig{PoolBytes: 4096}))
			manyPublishers = append(manyPublishers, s.pub)
			reached, err := s.pub.Put(ctx, fmt.Append(nil, len(manyPublishers)-1))
			total += reached
			if err != nil {
				return nil, err
			}
		}
		return total, nil
	})
	// allReceive COUNT checks that every subscriber has those numbers.
	allReceive = action("allReceive", func(_ *state, w words) error {
		for _, sub := range manySubscribers {
			for i := range w.int(0) {
				if got, err := describe(sub.TryRecv()); got != fmt.Sprint(i) {
					return errors.Join(fmt.Errorf("got %v, want %d", got, i), err)
				}
			}
		}
		return nil
	})
	// closePublishers COUNT closes the first so many.
	closePublishers = action("closePublishers", func(_ *state, w words) (err error) {
		for _, pub := range manyPublishers[:w.int(0)] {
			err = errors.Join(err, pub.Close())
		}
		return err
	})
)

func TestManySessionsInADomain(t *testing.T) {
	const each = 32
	f := newSerialFixture(t, 1024)
	processes := make([]process, 8)
	for i := range processes {
		processes[i] = f.start()
	}
	together(processes, declareSubscribers, each, 1)
	f.expectEntries(256)
	processes[0].expectResult(2*256, declarePublishers, 2)
	together(processes, allReceive, 2)
}

// link gives n subscribers n publishers, in steps that stay within the backlog.
func link(pub, sub process, n int) {
	for range n / 4 {
		pub.expectResult(4*n, declarePublishers, 4)
		sub.do(counts)
	}
}

func TestLinksInAProcess(t *testing.T) {
	testkit.SkipIfEmulated(t, "each view keeps a descriptor there")
	t.Run("4096 work", func(t *testing.T) {
		f := newSerialFixture(t, 4500)
		sub := f.start().do(declareSubscribers, 1, 64)
		link(f.start().do(open), sub, 64)
		sub.do(allReceive, 64)
	})
	t.Run("the limit", func(t *testing.T) {
		f := newSerialFixture(t, 1024)
		sub, pub := f.start().do(declareSubscribers, 1, 100), f.start().do(open)
		var err error
		for sent := 0; err == nil; sent++ { // links whose publishers have gone take no descriptor
			_, err = pub.try(declarePublishers, 1)
			if err == nil {
				pub.do(closePublishers, sent+1)
			}
			sub.do(counts)
		}
		testkit.Mentions(t, err, "limit reached", sub.name, "its process", "48000 mappings")
		testkit.Mentions(t, sub.expectError(ipc.ErrLimit, declarePublishers, 1), "this process", "48000 mappings")

		sub.do(allReceive, 10)
		testkit.Eventually(t, func() bool { return testkit.ErrOf(pub.try(putTexts, 0)) == nil })
	})
}

func TestEndpointsInASession(t *testing.T) {
	a := newSerialFixture(t, 64).start().do(declareSubscribers, 1, 8192)
	testkit.Mentions(t, a.expectError(ipc.ErrLimit, declarePublisher, "other"), "8192 publishers and subscribers")
	a.do(closeSubscriber).do(declarePublisher, "other")
}

func TestConnectionsToAStoppedSession(t *testing.T) {
	f := newSerialFixture(t, 13_000) // in flight, they count against the limit
	fillBacklog(t, f.start().do(open), f.subscriber("k", "fifo", 1), "4096 connections")
}

// The test's size follows the limit on descriptors, of which 5,000 publishers need 27,000.
func TestThousandsOfPublishersWithFourSubscribers(t *testing.T) {
	testkit.SkipIfEmulated(t, "each view keeps a descriptor there")
	f := newSerialFixture(t, 10_000)
	var allowed unix.Rlimit
	testkit.OK(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &allowed))
	publishers := int(min(allowed.Max*10/54, 5000))
	subs := []process{
		f.subscriber("k", "ring", publishers),
		f.subscriber("k", "ring", publishers),
		f.subscriber("k", "fifo", 1),
		f.subscriber("k", "fifo", 1),
	}
	pub := f.start().do(open)
	for range publishers / 100 {
		pub.expectResult(400, declarePublishers, 100)
	}
	publishers -= publishers % 100
	var descriptors, mappings int
	testkit.Must(fmt.Sscan(pub.ask(usage), &descriptors, &mappings))
	testkit.Equal(t, "one mapping for each pool and link, and five bells", mappings, 5*publishers+5)
	for _, sub := range subs {
		sub.expectResult(fmt.Sprint(0, 0, publishers, publishers), counts)
	}
}
