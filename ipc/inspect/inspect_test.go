package inspect_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/internal/testkit/ipctest"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/inspect"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/shm"
)

func TestMain(m *testing.M) { testkit.Main(m, nil) }

// subscriber reports the payload of one sample, and holds on to it.
var subscriber = testkit.Role("subscriber", func(p *testkit.Parent) error {
	session := ipctest.JoinWith(p, ipc.Config{Name: "child"})
	sub := testkit.Must(session.DeclareSubscriber("k", ipc.SubscriberConfig{}))
	p.Send("ready")
	p.Send(string(testkit.Must(sub.Recv(context.Background())).Payload()))
	p.ReadLine()
	return nil
})

type fixture struct{ *ipctest.Fixture }

func newFixture(t *testing.T) fixture { return fixture{ipctest.New(t)} }

func (f fixture) inspectWithin(timeout time.Duration) *inspect.Snapshot {
	return testkit.Must(ipc.Inspect(f.T.Context(), ipc.InspectConfig{Dir: f.Dir, Timeout: timeout}))
}

func (f fixture) inspect() *inspect.Snapshot { return f.inspectWithin(testkit.Timeout) }

func (f fixture) stoppedChild() *testkit.Child {
	child := f.Start(subscriber)
	child.Expect("ready")
	child.Stop()
	return child
}

func TestWhoHasThePool(t *testing.T) {
	for _, queue := range []ipc.Queue{ipc.FIFO(8), ipc.Ring(8)} {
		f := newFixture(t)
		pub := f.Publisher("k", ipc.PublisherConfig{History: 1})
		sub := f.Subscriber("k", ipc.SubscriberConfig{Queue: queue})
		for _, size := range []int{1, 8000, 10, 100} {
			testkit.Must(pub.Put(t.Context(), make([]byte, size)))
		}
		testkit.Must(sub.TryRecv()).Release()
		held := testkit.Must(sub.TryRecv())
		loan := testkit.Must(pub.TryLoan(4096))

		p := f.inspect().Publishers[0]
		testkit.Equal(t, "ID", p.ID, inspect.ID(pub.Source()))
		testkit.Equal(t, "bytes published", p.PublishedBytes, 8111)
		l := p.Links[0]
		testkit.Equal(t, "link", [4]int{l.Queued, l.QueuedBytes, l.Held, l.HeldBytes}, [4]int{2, 64 + 128, 1, 8192})
		testkit.Equal(t, "cursors", [2]uint64{l.Lanes[0].Tail, l.Lanes[0].Head}, [2]uint64{2, 4})
		testkit.Equal(t, "own", [2]int{p.Pool.Loaned, p.Pool.History}, [2]int{4096, 128})
		testkit.Equal(t, "in use", p.Pool.InUse, pub.Stats().BytesInUse)
		testkit.Equal(t, "classes", fmt.Sprint(p.Pool.Classes), "[{64 1 64 1} {128 1 32 1} {4096 1 1 1} {8192 1 1 1}]")
		if p.Pool.Resident < 8000 || p.Pool.Resident > p.Pool.Budget/8 {
			t.Errorf("%d bytes are resident", p.Pool.Resident)
		}

		testkit.OK(t, sub.Close())
		after := f.inspect()
		l = after.Publishers[0].Links[0]
		testkit.Equal(t, "subscribers after Close", len(after.Subscribers), 0)
		testkit.Equal(t, "the link's state", l.State, inspect.Closed)
		testkit.Equal(t, "held after Close", l.Held, 1)
		held.Release()
		loan.Discard()
	}
}

func TestRingCountsAgreeWithStats(t *testing.T) {
	f := newFixture(t)
	sub := f.Subscriber("k", ipc.SubscriberConfig{Queue: ipc.Ring(3)})
	for range 2 {
		pub := f.Publisher("k", ipc.PublisherConfig{})
		for i := range 10 {
			testkit.Must(pub.Put(t.Context(), nil, ipc.WithPriority(i/9)))
		}
	}
	seen := f.inspect().Subscribers[0]
	stats := sub.Stats()
	testkit.Equal(t, "waiting and missed", fmt.Sprint(seen.Waiting, seen.Missed), "5 15")
	testkit.Equal(t, "Stats", fmt.Sprint(stats.Waiting, stats.Missed), "5 15")
}

func TestInspectingDoesNotDisturbAStream(t *testing.T) {
	const samples = 20000
	for _, queue := range []ipc.Queue{ipc.FIFO(16), ipc.Ring(16)} {
		f := newFixture(t)
		ctx := f.Ctx
		pub := f.Publisher("k", ipc.PublisherConfig{Exclusive: true})
		sub := f.Subscriber("k", ipc.SubscriberConfig{Queue: queue, Exclusive: true})
		var others sync.WaitGroup
		streaming, stop := context.WithCancel(ctx)
		others.Go(func() {
			for i := range uint64(samples) {
				testkit.Must(pub.Put(ctx, binary.LittleEndian.AppendUint64(nil, i)))
			}
		})
		others.Go(func() {
			for streaming.Err() == nil {
				f.inspect()
			}
		})
		for next := uint64(0); next < samples; next++ {
			sample := testkit.Must(sub.Recv(ctx))
			next += sample.Missed()
			testkit.Equal(t, "payload", binary.LittleEndian.Uint64(sample.Payload()), next)
			sample.Release()
		}
		stop()
		others.Wait()
		s := f.inspect()
		testkit.Equal(t, "accounted for", s.Subscribers[0].Received+s.Subscribers[0].Missed, samples)
		testkit.Equal(t, "bytes", s.Publishers[0].PublishedBytes, 8*samples)
		testkit.Equal(t, "subscribers", pub.Stats().Subscribers, 1)
	}
}

// Each inquiry waits in the backlog of a socket, which must not be the one that links need.
func TestInspectingAStoppedProcessLeavesRoomForPublishers(t *testing.T) {
	const beyondTheBacklog = 4200
	f := newFixture(t)
	child := f.stoppedChild()
	var inspecting sync.WaitGroup
	for range 100 {
		inspecting.Go(func() {
			for range beyondTheBacklog / 100 {
				if s := f.inspectWithin(time.Millisecond); s.Sessions[0].State != inspect.NotResponding {
					t.Errorf("the stopped session is %s", s.Sessions[0].State)
				}
			}
		})
	}
	inspecting.Wait()
	testkit.Equal(t, "reached", testkit.Must(f.Open().Put(t.Context(), "k", []byte("hello"))), 1)
	child.Continue()
	child.Expect("hello")
	testkit.Equal(t, "received", f.inspect().Subscribers[0].Received, 1)
}

func TestTheDeadAreNeitherListedNorSwept(t *testing.T) {
	f := newFixture(t)
	f.stoppedChild().Kill()
	testkit.Equal(t, "sessions", len(f.inspect().Sessions), 0)
	testkit.Equal(t, "entries", len(testkit.Must(os.ReadDir(f.Dir))), 1)
}

func TestCancellingEndsTheWait(t *testing.T) {
	f := newFixture(t)
	f.stoppedChild()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err := ipc.Inspect(ctx, ipc.InspectConfig{Dir: f.Dir, Timeout: time.Hour})
	testkit.Is(t, err, context.DeadlineExceeded)
}

func TestLargeReportsLeakNothing(t *testing.T) {
	f := newFixture(t)
	session := f.Open()
	encoding := strings.Repeat("e", ipc.MaxEncoding)
	for range 200 {
		testkit.Must(session.DeclareSubscriber("k", ipc.SubscriberConfig{ExpectedEncoding: encoding}))
	}
	s := f.inspect()
	testkit.Equal(t, "subscribers", len(s.Subscribers), 200)
	testkit.Equal(t, "encoding", s.Subscribers[199].ExpectedEncoding, encoding)
}

func TestASessionAnswersAfterItsEntryWasDeleted(t *testing.T) {
	f := newFixture(t)
	session := f.Open()
	testkit.OK(t, os.RemoveAll(f.Dir))
	testkit.Must(session.DeclareSubscriber("k", ipc.SubscriberConfig{}))
	testkit.Equal(t, "responding", f.inspect().Subscribers[0].Responding(), true)
}

// The test takes over a stopped session's socket, and answers in its place.
func TestBadReportsAreRefused(t *testing.T) {
	f := newFixture(t)
	f.stoppedChild()
	path := testkit.Must(filepath.Glob(f.Dir + "/*/inquiries"))[0]
	testkit.OK(t, os.Remove(path))
	listener := testkit.Must(socket.Listen(path, 1))
	defer listener.Close()
	for _, bad := range []struct {
		text    string
		size    int
		version uint32
		want    inspect.State
	}{
		{" ", 1, 1, inspect.Unreadable},
		{`{"publishers":`, 1 << 20, 1, inspect.Unreadable},
		{`{}`, 1 << 30, 1, inspect.Unreadable},
		{`{"subscribers":{"1":{"held":-1}}}`, 100, 1, inspect.Unreadable},
		{`{}`, 2, 99, inspect.Incompatible},
	} {
		segment := testkit.Must(shm.New(shm.Format{Name: "samepage/report", Version: bad.version}, bad.size, shm.ReadOnly))
		copy(segment.Bytes(), bad.text)
		var answering sync.WaitGroup
		answering.Go(func() {
			testkit.Check(listener.Await(testkit.Context(t)))
			conn := testkit.Must(listener.Accept())
			defer conn.Close()
			testkit.Check(conn.Send([]byte("report"), segment.File()))
		})
		s := f.inspect()
		answering.Wait()
		testkit.Equal(t, bad.text, s.Sessions[0].State, bad.want)
		testkit.Equal(t, "declared", len(s.Subscribers), 1)
		testkit.OK(t, segment.Close())
	}
}

// The pairs that a snapshot works out from declarations are those that really get a link.
func TestPairsAreTheLinks(t *testing.T) {
	f := newFixture(t)
	for range 2 {
		session := f.Open()
		for _, locality := range []ipc.Locality{ipc.Anywhere, ipc.SessionLocal, ipc.Remote} {
			for _, key := range []string{"a/b", "a/*", "c"} {
				testkit.Must(session.DeclarePublisher(key, ipc.PublisherConfig{Destination: locality}))
				sub := testkit.Must(session.DeclareSubscriber(key, ipc.SubscriberConfig{Origin: locality}))
				testkit.OK(t, sub.Add("a/c"))
			}
		}
		testkit.Must(session.Put(t.Context(), "c", nil))
	}
	var pairs, links []string
	testkit.Eventually(t, func() bool {
		s := f.inspect()
		pairs, links = nil, nil
		for p, sub := range s.Pairs() {
			pairs = append(pairs, fmt.Sprint(p.ID, sub.ID))
		}
		for _, p := range s.Publishers {
			for _, l := range p.Links {
				links = append(links, fmt.Sprint(p.ID, l.Subscriber))
			}
		}
		slices.Sort(pairs)
		slices.Sort(links)
		return len(pairs) > 0 && slices.Equal(pairs, links)
	})
}
