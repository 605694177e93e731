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
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/internal/testkit/oracle"
	"github.com/samepage-ipc/samepage/ipc"
)

var (
	kills = flag.Int("kills", 150, "how many processes to kill")
	seed  = flag.Int("seed", 1, "the seed of every choice")
)

func TestMain(m *testing.M) {
	testkit.Main(m, testkit.Roles{
		publisher:   role(worker.runPublisher),
		subscriber:  role(worker.runSubscriber),
		groupMember: runMember,
	})
}

const (
	publisher, subscriber = "publisher", "subscriber"
	// Children take the IDs below this one, a publisher and a subscriber each.
	survivorID    = 3
	killsPerRound = 50
)

// run is a domain, and what has been done to it.
type run struct {
	*ipctest.Fixture
	journalPath string
	journal     *oracle.Journal

	kills, midPublish, stops int
}

// TestChaos keeps one publisher and one lossless subscriber, the survivors, from
// start to end. Rounds of children come and go around them.
func TestChaos(t *testing.T) {
	r := &run{Fixture: ipctest.New(t), journalPath: filepath.Join(t.TempDir(), "journal")}
	r.journal = testkit.CloseAtEnd(t, testkit.Must(oracle.Create(r.journalPath)))
	began := time.Now()
	random := newRandom(*seed)

	session := r.Open()
	reader := testkit.Must(r.journal.Subscribe(session, ipc.SubscriberConfig{Queue: ipc.FIFO(256), ReportEnds: true}, survivorID, true))
	t.Cleanup(func() { testkit.OK(t, errors.Join(reader.Subscriber.Close(), reader.Release(0))) })
	pub := r.PublisherIn(session, oracle.Key, ipc.PublisherConfig{})
	survivor := worker{journal: r.journal, id: survivorID}
	// Session.Put declares a publisher that stays, and belongs to the baseline.
	testkit.OK(t, r.journal.Writer(survivorID).Put(t.Context(), session, oracle.Message{}))
	testkit.OK(t, r.journal.Writer(survivorID).Publish(t.Context(), pub, oracle.Message{}))
	testkit.OK(t, reader.Finish())
	baseline := testkit.Count()
	baseline.Mappings += 2 * 4 // as the survivors' two pools and two links grow, each end maps them once more
	var memory memoryStats

	for round := 1; r.kills < *kills; round++ {
		passed := t.Run(fmt.Sprint("round ", round), func(t *testing.T) {
			stopReceiving := survivor.spawn(t, random.Int(), func(w worker) error {
				if err := w.receive(reader, math.MaxInt); err != nil {
					return errors.Join(err, reader.Subscriber.Close()) // or every publisher would wait for it
				}
				return nil
			})
			stopPublishing := survivor.spawn(t, random.Int(), func(w worker) error { return w.publish(session, pub, math.MaxInt) })
			stopWatching := survivor.spawn(t, 0, func(w worker) error { return memory.watch(w.ctx, r.Dir, pub.Source()) })
			c := startChildren(t, r, newRandom(random.Int()))
			c.killAndStop(min(killsPerRound, *kills-r.kills))
			c.finish(publisher)
			stopPublishing()
			c.finish(subscriber)
			stopReceiving()
			stopWatching()
		})
		if !passed {
			t.Fatalf("with -seed %d, after %d kills", *seed, r.kills)
		}
		testkit.OK(t, reader.Finish())
		testkit.Equal(t, "publishers heard whose end was not", reader.Unended(), 2)
		stats := pub.Stats()
		testkit.Equal(t, "subscribers", stats.Subscribers, 1)
		testkit.Equal(t, "bytes in use", stats.BytesInUse, 0)
		testkit.Equal(t, "directory entries", len(testkit.Must(os.ReadDir(r.Dir))), 1)
		testkit.Settle(t, baseline)
	}

	memory.report(t, r.Dir, pub.Source())

	var published, verified uint64
	for id := range survivorID + 1 {
		published += r.journal.Settled(id)
		verified += r.journal.Verified(id)
	}
	t.Logf("seed %d: %d kills (%d within a publish) and %d stops in %v; %d samples published, %d deliveries verified",
		*seed, r.kills, r.midPublish, r.stops, time.Since(began).Round(100*time.Millisecond), published, verified)
}

// spawn runs a worker in this process until stop is called or the test ends.
func (w worker) spawn(t *testing.T, seed int, work func(worker) error) (stop func()) {
	var cancel context.CancelFunc
	w.ctx, cancel = context.WithCancel(context.Background())
	w.random = newRandom(seed)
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
		case <-time.After(testkit.Timeout):
			panic("a worker in the test's own process hangs")
		}
	}
	t.Cleanup(stop)
	return stop
}
