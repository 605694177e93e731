package chaos

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/oracle"
	"github.com/samepage-ipc/samepage/ipc"
)

var (
	kills = flag.Int("kills", 150, "how many processes to kill")
	seed  = flag.Int("seed", 1, "the seed of every choice")
)

func TestMain(m *testing.M) {
	testkit.Main(m, testkit.Roles{publisher: role(worker.publisherLife), subscriber: role(worker.subscriberLife), groupMember: playMember})
}

const (
	publisher, subscriber = "publisher", "subscriber"
	// Children take the seats below this one, a publisher and a subscriber each.
	elderSeat     = 3
	killsPerRound = 50
)

// run is a domain, and what has been done to it.
type run struct {
	dir, path string // of the domain and the book
	book      *oracle.Book

	kills, midPublish, stops int
}

// TestChaos keeps one publisher and one lossless subscriber, the elders, from
// start to end. Rounds of children come and go around them.
func TestChaos(t *testing.T) {
	testkit.NoLeaks(t)
	began, dice := time.Now(), newDice(*seed)
	r := &run{dir: t.TempDir(), path: filepath.Join(t.TempDir(), "book")}
	r.book = testkit.Must(oracle.Create(r.path))
	t.Cleanup(func() { testkit.OK(t, r.book.Close()) })

	session := testkit.Must(ipc.Open(ipc.Config{Dir: r.dir}))
	t.Cleanup(func() { testkit.OK(t, session.Close()) })
	reader := testkit.Must(r.book.Subscribe(session, ipc.SubscriberConfig{Queue: ipc.FIFO(256), ReportEnds: true}, elderSeat, true))
	t.Cleanup(func() { testkit.OK(t, errors.Join(reader.Subscriber.Close(), reader.Release(0))) })
	pub := testkit.Must(session.DeclarePublisher(oracle.Key, ipc.PublisherConfig{}))
	elder := worker{book: r.book, seat: elderSeat}
	// Session.Put declares a publisher that stays, and belongs to the baseline.
	testkit.OK(t, r.book.Author(elderSeat).Put(t.Context(), session, oracle.Message{}))
	testkit.OK(t, r.book.Author(elderSeat).Publish(t.Context(), pub, oracle.Message{}))
	testkit.OK(t, reader.Finish())
	baseline := testkit.Count()
	baseline.Mappings += 2 * 4 // as the elders' two pools and two links grow, each end maps them once more
	var memory residency

	for round := 1; r.kills < *kills; round++ {
		if !t.Run(fmt.Sprint("round ", round), func(t *testing.T) {
			stopReceiving := elder.spawn(t, dice.Int(), func(w worker) error {
				if err := w.receive(reader, math.MaxInt); err != nil {
					return errors.Join(err, reader.Subscriber.Close()) // or every publisher would wait for it
				}
				return nil
			})
			stopPublishing := elder.spawn(t, dice.Int(), func(w worker) error { return w.publish(session, pub, math.MaxInt) })
			stopWatching := elder.spawn(t, 0, func(w worker) error { return memory.watch(w.ctx, r.dir, pub.Source()) })
			c := newCrew(t, r, newDice(dice.Int()))
			c.rampage(min(killsPerRound, *kills-r.kills))
			c.finish(publisher)
			stopPublishing()
			c.finish(subscriber)
			stopReceiving()
			stopWatching()
		}) {
			t.Fatalf("with -seed %d, after %d kills", *seed, r.kills)
		}
		testkit.OK(t, reader.Finish())
		testkit.Equal(t, "publishers heard whose end was not", reader.Open(), 2)
		stats := pub.Stats()
		testkit.Equal(t, "subscribers", stats.Subscribers, 1)
		testkit.Equal(t, "bytes in use", stats.BytesInUse, 0)
		testkit.Equal(t, "directory entries", len(testkit.Must(os.ReadDir(r.dir))), 1)
		testkit.Settle(t, baseline)
	}

	memory.report(t, r.dir, pub.Source())

	var published, verified uint64
	for seat := range elderSeat + 1 {
		published, verified = published+r.book.Settled(seat), verified+r.book.Verified(seat)
	}
	t.Logf("seed %d: %d kills (%d within a publish) and %d stops in %v; %d samples published, %d deliveries verified",
		*seed, r.kills, r.midPublish, r.stops, time.Since(began).Round(100*time.Millisecond), published, verified)
}

// spawn runs a worker in this process until stop is called or the test ends.
func (w worker) spawn(t *testing.T, seed int, work func(worker) error) (stop func()) {
	var cancel context.CancelFunc
	w.ctx, cancel = context.WithCancel(context.Background())
	w.dice = newDice(seed)
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := work(w); err != nil {
			t.Errorf("in the test's own process: %v", err)
		}
	}()
	stop = func() {
		cancel()
		select {
		case <-done:
		case <-time.After(testkit.Patience):
			panic("a worker in the test's own process hangs")
		}
	}
	t.Cleanup(stop)
	return stop
}
