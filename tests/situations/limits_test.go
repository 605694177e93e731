package situations

import (
	"errors"
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

// These tests compute, so they are not parallel.
func newBusyScene(t *testing.T, descriptors uint64) *scene {
	var allowed unix.Rlimit
	testkit.OK(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &allowed))
	if allowed.Max < descriptors {
		t.Skipf("this needs %d descriptors, and the hard limit is %d", descriptors, allowed.Max)
	}
	return &scene{t: t, dir: t.TempDir()}
}

var (
	manyPublishers  []*ipc.Publisher
	manySubscribers []*ipc.Subscriber

	// listeners SESSIONS SUBSCRIBERS opens sessions with so many each.
	listeners = action("listeners", func(s *stage, w words) error {
		for range w.int(0) {
			s.session = testkit.Must(ipc.Open(ipc.Config{Dir: s.dir, Name: s.name}))
			for range w.int(1) {
				s.sub = testkit.Must(s.session.DeclareSubscriber("k", ipc.SubscriberConfig{Queue: ipc.FIFO(1)}))
				manySubscribers = append(manySubscribers, s.sub)
			}
		}
		return nil
	})
	// speakers COUNT declares publishers that send their number, and gives the sum reached.
	speakers = define("speakers", func(s *stage, w words) (any, error) {
		total := 0
		for range w.int(0) {
			s.pub = testkit.Must(s.session.DeclarePublisher("k", ipc.PublisherConfig{PoolBytes: 4096}))
			manyPublishers = append(manyPublishers, s.pub)
			reached, err := s.pub.Put(ctx, fmt.Append(nil, len(manyPublishers)-1))
			if total += reached; err != nil {
				return nil, err
			}
		}
		return total, nil
	})
	// all-take COUNT checks that every subscriber has those numbers.
	allTake = action("all-take", func(_ *stage, w words) error {
		for _, sub := range manySubscribers {
			for i := range w.int(0) {
				if got, err := describe(sub.TryRecv()); got != fmt.Sprint(i) {
					return errors.Join(fmt.Errorf("got %v, want %d", got, i), err)
				}
			}
		}
		return nil
	})
	// close-speakers COUNT closes the first so many.
	closeSpeakers = action("close-speakers", func(_ *stage, w words) (err error) {
		for _, pub := range manyPublishers[:w.int(0)] {
			err = errors.Join(err, pub.Close())
		}
		return err
	})
)

func TestManySessionsInADomain(t *testing.T) {
	const processes, each = 8, 32
	s := newBusyScene(t, 1024)
	actors := make([]actor, processes)
	for i := range actors {
		actors[i] = s.start()
	}
	together(actors, listeners, each, 1)
	s.expectEntries(256)
	actors[0].gives(2*256, speakers, 2)
	together(actors, allTake, 2)
}

// link gives n subscribers n publishers, in steps that stay within the backlog.
func link(pub, sub actor, n int) {
	for range n / 4 {
		pub.gives(4*n, speakers, 4)
		sub.do(counts)
	}
}

func TestLinksInAProcess(t *testing.T) {
	testkit.SkipIfEmulated(t, "each view keeps a descriptor there")
	t.Run("4096 work", func(t *testing.T) {
		s := newBusyScene(t, 4500)
		sub := s.start().do(listeners, 1, 64)
		link(s.start().do(open), sub, 64)
		sub.do(allTake, 64)
	})
	t.Run("the limit", func(t *testing.T) {
		s := newBusyScene(t, 1024)
		sub, pub := s.start().do(listeners, 1, 100), s.start().do(open)
		var err error
		for sent := 0; err == nil; sent++ { // links whose publishers have gone take no descriptor
			if _, err = pub.try(speakers, 1); err == nil {
				pub.do(closeSpeakers, sent+1)
			}
			sub.do(counts)
		}
		testkit.Mentions(t, err, "limit reached", sub.name, "its process", "48000 mappings")
		testkit.Mentions(t, sub.fails(ipc.ErrLimit, speakers, 1), "this process", "48000 mappings")

		sub.do(allTake, 10)
		testkit.Eventually(t, func() bool { _, err := pub.try(say, 0); return err == nil })
	})
}

func TestEndpointsInASession(t *testing.T) {
	a := newBusyScene(t, 64).start().do(listeners, 1, 8192)
	testkit.Mentions(t, a.fails(ipc.ErrLimit, publish, "other"), "8192 publishers and subscribers")
	a.do(closeSubscriber).do(publish, "other")
}

func TestConnectionsToAStoppedSession(t *testing.T) {
	s := newBusyScene(t, 13_000) // in flight, they count against the limit
	overrun(t, s.start().do(open), s.subscriber("k", "fifo", 1), "4096 connections")
}

// The test's size follows the limit on descriptors, of which 5,000 publishers need 27,000.
func TestThousandsOfPublishersWithFourSubscribers(t *testing.T) {
	testkit.SkipIfEmulated(t, "each view keeps a descriptor there")
	s := newBusyScene(t, 10_000)
	var allowed unix.Rlimit
	testkit.OK(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &allowed))
	publishers := int(min(allowed.Max*10/54, 5000))
	subs := []actor{s.subscriber("k", "ring", publishers), s.subscriber("k", "ring", publishers), s.subscriber("k", "fifo", 1), s.subscriber("k", "fifo", 1)}
	pub := s.start().do(open)
	for range publishers / 100 {
		pub.gives(400, speakers, 100)
	}
	publishers -= publishers % 100
	var descriptors, mappings int
	testkit.Must(fmt.Sscan(pub.ask(usage), &descriptors, &mappings))
	testkit.Equal(t, "one mapping for each pool and link, and five bells", mappings, 5*publishers+5)
	for _, sub := range subs {
		sub.gives(fmt.Sprint(0, 0, publishers, publishers), counts)
	}
}
