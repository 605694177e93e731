package garbage_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
)

// sentFirst is how many samples a rogue subscriber has been sent when it acts.
const sentFirst = 3

// rogueSubscriber holds its first sample, and has not read the others.
type rogueSubscriber struct {
	closers
	memory
	sessionDir *domain.SessionDir
	kind       link.Kind
	conn       *socket.Conn
	receiver   *link.Receiver
	lane       link.LaneReader
	held       slab.ID
	returnsAt  int
	random     *rand.Rand
}

func (r *rogueSubscriber) sendReturn(block uint32, units uint64, kind link.ReturnKind) {
	if !r.lane.Return(slab.Set{Block: block, Units: units}, kind) {
		panic("there is no room for a return")
	}
}

var subscriberFaults = map[string]func(*rogueSubscriber){
	"state unknown":               func(r *rogueSubscriber) { r.receiver.Finish(99) },
	"state of a publisher":        func(r *rogueSubscriber) { r.receiver.Finish(link.Ended) },
	"tail ahead":                  func(r *rogueSubscriber) { r.put64(laneAt+tailAt, 1<<40) },
	"tail behind":                 func(r *rogueSubscriber) { r.put64(laneAt+tailAt, ^uint64(0)) },
	"state unknown after a drain": func(r *rogueSubscriber) { r.put32(drainRaceAt, 2); r.receiver.Finish(98) },
	"return unknown":              func(r *rogueSubscriber) { r.sendReturn(1<<31, 1, link.Released) },
	"return not owed":             func(r *rogueSubscriber) { r.sendReturn(r.held.Block(), 2, link.Released) },
	"return of none":              func(r *rogueSubscriber) { r.sendReturn(r.held.Block(), 0, link.Forfeited) },
	"return of too many":          func(r *rogueSubscriber) { r.sendReturn(r.held.Block(), 1<<64-1, link.Released) },
	"return of a job":             func(r *rogueSubscriber) { r.sendReturn(r.held.Block(), 1, link.Acknowledged) },
	"return of unknown kind":      func(r *rogueSubscriber) { r.sendReturn(r.held.Block(), 1, 99) },
	"return stamp":                func(r *rogueSubscriber) { r.put64(r.returnsAt+slotsAt, 1<<40) },
	"unread blocks": func(r *rogueSubscriber) {
		// The second would free what it holds, if a link that is cut off were heeded.
		runs := runsAt(r.receiver.Hello.Lanes)
		r.put32(runs+runBytes+blockAt, 1<<25)
		r.put32(runs+2*runBytes+blockAt, r.held.Block())
		r.receiver.Finish(link.Closed)
	},
	"socket": func(r *rogueSubscriber) { testkit.Check(r.conn.Send([]byte("garbage"))) },
	"everything": func(r *rogueSubscriber) {
		randomize(r.memory[:r.returnsAt+page], r.random)
		r.receiver.Finish(99)
	},
}

func newRogueSubscriber(dir string, kind link.Kind, seed int) *rogueSubscriber {
	r := &rogueSubscriber{kind: kind, random: rand.New(rand.NewPCG(uint64(seed), 0))}
	endpoint := domain.Endpoint{ID: 1, Role: domain.Subscriber, Queue: kind, Capacity: capacity, MaxHeld: capacity, MaxBlock: -1}
	r.returnsAt = returnsAt(kind)
	if kind == link.Rendezvous {
		endpoint.Capacity = 1
	}
	_, r.sessionDir = r.enter(dir)
	link.AdvertiseRingLinks(r.sessionDir.Control)
	testkit.Must(r.sessionDir.Control.AddSubscriber(endpoint.Waiter, endpoint.ID))
	testkit.Check(r.sessionDir.Declare(domain.Declaration{Endpoint: endpoint, Key: key}))
	return r
}

func (r *rogueSubscriber) accept() {
	r.acceptLink(r.sessionDir, r.kind, func(conn *socket.Conn, message []byte, files []*os.File) (err error) {
		r.conn = conn
		r.memory = r.mapLink(files[0])
		r.receiver, err = link.Accept(conn, message, files)
		return err
	})
	r.closers = append(r.closers, r.receiver.Close)
}

func (r *rogueSubscriber) hold() (payload []byte) {
	var head link.Front
	r.lane, _, _ = r.receiver.NextLane()
	r.lane.Peek(&head)
	r.lane.Take(1)
	r.held = head.Run.BufferID(head.Entry)
	testkit.Check(r.receiver.Pool.Grow(int(head.Run.Offset+head.Entry.Size()), 0))
	return r.receiver.Pool.Bytes()[head.Run.Offset:][:head.Entry.Size()]
}

func playSubscriber(p *testkit.Parent) error {
	r := newRogueSubscriber(p.Args[0], link.Kind(p.Args[1]), p.Int(2))
	var held []byte
	for {
		p.Send("done")
		switch command := p.ReadLine(); command {
		case "accept":
			r.accept()
		case "hold":
			held = r.hold()
		case "verify":
			if !bytes.Equal(held, payload(0)) {
				return errors.New("the held sample has changed")
			}
		case "scribble":
			r.scribble(r.random, runsAt(r.receiver.Hello.Lanes), laneAt, r.returnsAt)
		default:
			subscriberFaults[command](r)
		}
	}
}

func command(child *testkit.Child, commands ...string) {
	for _, c := range commands {
		child.Send(c)
		child.Expect("done")
	}
}

// publisherFixture is a publisher with an honest subscriber and a rogue.
type publisherFixture struct {
	*victim
	rogue  *testkit.Child
	pub    *ipc.Publisher
	honest *ipc.Subscriber
}

func newPublisherFixture(t *testing.T, kind link.Kind, seed int) publisherFixture {
	s := publisherFixture{victim: newVictim(t)}
	s.rogue = testkit.Start(t, "subscriber", s.dir, kind, seed)
	s.rogue.Expect("done")
	s.pub, s.honest = s.publisher(), s.subscriber(link.FIFO)
	command(s.rogue, "accept")
	return s
}

// begin publishes the first samples, and has the rogue hold one.
func (s publisherFixture) begin() {
	for n := range byte(sentFirst) {
		testkit.OK(s.t, s.relay(s.pub, s.honest, n))
	}
	command(s.rogue, "hold")
}

// relayMore publishes n samples, which only the rogue may fail to get.
func (s publisherFixture) relayMore(n byte) (indeterminate int) {
	s.t.Helper()
	for i := range n {
		switch err := s.relay(s.pub, s.honest, sentFirst+i); {
		case errors.Is(err, ipc.ErrIndeterminate):
			indeterminate++
		case err != nil:
			testkit.Is(s.t, err, ipc.ErrFull)
		}
	}
	return indeterminate
}

func (s publisherFixture) expectCutOff() {
	s.t.Helper()
	s.awaitLog("cut off a subscriber", rogueName)
	testkit.Equal(s.t, "subscribers", s.pub.Stats().Subscribers, 1)
	for n := range byte(100) { // more than the pool holds
		testkit.OK(s.t, s.relay(s.pub, s.honest, 100+n))
	}
}

func (s publisherFixture) expectAllFreedByDeath() {
	s.t.Helper()
	s.rogue.Kill()
	testkit.Equal(s.t, "bytes in use after its death", s.pub.Stats().BytesInUse, 0)
}

func TestSubscriberCorruptsOneField(t *testing.T) {
	for name := range subscriberFaults {
		for _, kind := range []link.Kind{link.Ring, link.FIFO} {
			t.Run(fmt.Sprint(name, "/", kind), func(t *testing.T) {
				s := newPublisherFixture(t, kind, 0)
				s.begin()
				command(s.rogue, name)
				s.pub.Stats() // reads the returns before any return can become valid by chance
				if got := s.relayMore(2 * capacity); got > 1 {
					t.Fatalf("%d publishes were indeterminate", got)
				}
				s.expectCutOff()
				command(s.rogue, "verify")
				if inUse := s.pub.Stats().BytesInUse; inUse < page {
					t.Fatalf("%d bytes are reserved, though it holds %d", inUse, page)
				}
				s.expectAllFreedByDeath()
			})
		}
	}
}

func TestSubscriberScribbles(t *testing.T) {
	for seed := range seeds {
		for _, kind := range []link.Kind{link.Ring, link.FIFO} {
			t.Run(fmt.Sprint(seed, "/", kind), func(t *testing.T) {
				s := newPublisherFixture(t, kind, seed)
				s.begin()
				for range rounds {
					command(s.rogue, "scribble")
					s.relayMore(1)
				}
				command(s.rogue, "socket")
				s.expectCutOff()
				s.expectAllFreedByDeath()
			})
		}
	}
}

func TestCorruptCursorMakesARingPublishIndeterminate(t *testing.T) {
	s := newPublisherFixture(t, link.Ring, 0)
	s.begin()
	command(s.rogue, "tail ahead")
	testkit.Equal(t, "indeterminate publishes", s.relayMore(2*capacity), 1)
	s.expectCutOff()
}

func TestCorruptCursorMakesARendezvousIndeterminate(t *testing.T) {
	s := newPublisherFixture(t, link.Rendezvous, 0)
	ctx, result := testkit.Context(t), make(chan error, 1)
	go func() {
		_, err := s.pub.Put(ctx, payload(0))
		result <- err
	}()
	testkit.Must(s.honest.Recv(ctx)).Release()
	s.pub.Stats() // waits for the gate, so the offer has been made
	command(s.rogue, "tail ahead")
	testkit.Is(t, <-result, ipc.ErrIndeterminate)
	testkit.OK(t, ctx.Err())
	s.expectCutOff()
	testkit.Equal(t, "bytes reserved", s.pub.Stats().BytesInUse, page)
	s.expectAllFreedByDeath()
}
