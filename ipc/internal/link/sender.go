package link

import (
	"encoding/json"
	"errors"
	"math"
	"os"

	"github.com/samepage-ipc/samepage/internal/barrier"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
	"github.com/samepage-ipc/samepage/shm"
)

// Sender is the publisher's end of a link.
type Sender struct {
	endpoint
	bucket  uint8 // which of the subscriber's flags it raises
	lanes   int
	skipped uint64
	tickets *wake.TicketCounter // the subscriber's
	ticket  uint64              // the last that it drew

	// noSignalAt is the value of header.wantData at which a push needs no barrier and no Signal.
	// It is alwaysSignal unless the link is unfenced.
	noSignalAt         uint64
	pushesSinceRequest int

	// For a Ring; see SetQueuedBytes.
	misses      wake.MissCounter
	queuedBytes int    // this link's part of the sum
	heartbeats  uint32 // of the subscriber's session, when that part was added
}

// alwaysSignal is a value that header.wantData never has.
const alwaysSignal = math.MaxUint64

// unfenceAfter is how many pushes with no request for a flag show that a subscriber is polling, or busy.
const unfenceAfter = 1024

// Address is how a publisher reaches one subscriber.
type Address struct {
	Conn    *socket.Conn  // a new connection to the subscriber's session
	Control *wake.Control // that session's control block
	Waiter  uint16        // the subscriber's index there
	Misses  wake.MissCounter
}

// Connect makes a link and sends it to a subscriber, with a read-only descriptor of the pool and
// the publisher's own control block. On success the sender owns the address's Conn and Control.
func Connect(to Address, hello Hello, pool *os.File, own *wake.Control, deviceFiles ...*os.File) (*Sender, error) {
	file, err := shm.NewFile(linkFormat, hello.Lanes.linkBytes(MaxLanes))
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // only in memory
	view, err := hello.Lanes.mapLink(file)
	if err != nil {
		return nil, err
	}
	fault.At("link/made")
	s := &Sender{
		endpoint: endpoint{
			header:     headerOf(view),
			laneConfig: hello.Lanes,
			view:       view,
			conn:       to.Conn,
			peer:       to.Control,
			peerWaiter: to.Waiter,
		},
		bucket:     FlagBucket(hello.Source),
		tickets:    to.Control.Tickets(to.Waiter),
		noSignalAt: alwaysSignal,
		misses:     to.Misses,
		heartbeats: to.Control.Heartbeats(),
	}
	to.Control.ExpectHeartbeat(s.heartbeats)
	hello.Ticket = s.tickets.Last()
	message, _ := json.Marshal(hello) // numbers and strings cannot fail
	files := append([]*os.File{file, pool, own.File()}, deviceFiles...)
	if err := to.Conn.Send(message, files...); err != nil {
		view.Close()
		return nil, err
	}
	fault.At("link/sent")
	to.Control.AnnounceLink()
	fault.At("link/announced")
	localControls.updateOutOfMappings()
	return s, nil
}

// AddLane sets up another lane and announces it. Any error but [ErrCorrupt] means that the lane
// cannot be mapped now.
//
// The caller must check SubscriberState before it pushes to the lane. A draining subscriber stores
// its state and then counts the lanes, so either it sees this lane or the caller sees that state.
func (s *Sender) AddLane() (LaneWriter, error) {
	if err := s.laneConfig.mapLanes(s.view, s.lanes+1); err != nil {
		return LaneWriter{}, err
	}
	entries, returns, headers := s.laneConfig.laneMemory(s.view, s.lanes)
	w := LaneWriter{tickets: s.tickets, wantData: &s.header.wantData, sender: s, headers: headers}
	if err := w.initEntries(entries, s.laneConfig); err != nil {
		return LaneWriter{}, errors.Join(ErrCorrupt, err)
	}
	if err := w.initReturns(returns, s.laneConfig); err != nil {
		return LaneWriter{}, errors.Join(ErrCorrupt, err)
	}
	s.header.laneTickets[s.lanes].Store(s.tickets.Last())
	s.lanes++
	fault.At("link/lane-made")
	s.header.lanes.Store(uint32(s.lanes)) // pairs with the load in Receiver.NextLane
	fault.At("link/lane-counted")
	s.raiseFlag()
	return w, nil
}

// Signal raises the subscriber's flag if it has asked for one. Call it after a push or an eviction,
// with a barrier in between. It pairs with [Receiver.Arm].
//
// That barrier is a third of the cost of a push. So a link whose subscriber has long asked for
// nothing becomes unfenced: pushes leave out both the barrier and Signal until one sees a new
// request. The subscriber can tell, and makes up for it in Arm.
func (s *Sender) Signal() {
	requested := s.header.wantData.Take(&s.answered)
	if requested {
		s.pushesSinceRequest = 0
		if s.noSignalAt != alwaysSignal {
			s.noSignalAt = alwaysSignal
			s.header.unfenced.Store(0)
		}
		s.raiseFlag()
		return
	}
	s.pushesSinceRequest++
	if s.pushesSinceRequest >= unfenceAfter && s.noSignalAt == alwaysSignal && barrier.Available() {
		s.header.unfenced.Swap(1) // before the next load of wantData; pairs with the load in Receiver.Arm
		s.noSignalAt = s.answered
		if fault.Enabled {
			fault.At("link/unfenced")
		}
	}
}

// raiseFlag makes the subscriber look at this link, and wakes it if it sleeps.
func (s *Sender) raiseFlag() {
	if fault.Enabled {
		fault.At("flag/due")
	}
	s.header.flagsRaised.Add(1) // pairs with the load in Receiver.TakeFlag
	if fault.Enabled {
		fault.At("flag/link-marked")
	}
	s.peer.Flag(s.peerWaiter, s.bucket)
}

// LastPushAccepted reports whether the subscriber will read, or has read, a push after which it was
// found to be no longer Open. Nothing more may be pushed. It pairs with [Receiver.EndDrain].
// It is also true if the subscriber has closed, which discards the push with all else that is unread.
func (s *Sender) LastPushAccepted(lane *LaneWriter) bool {
	return s.header.drainRace.CompareAndSwap(undecided, pushWon) || lane.Len() == 0
}

// Arm asks for a flag at the subscriber's next take or return, and pairs with [Receiver.Signal].
// Those have no barrier, so one that is under way can both miss the request and be missed by the
// publisher's next look. A publisher that sleeps must therefore look again after a while.
func (s *Sender) Arm() { s.header.wantRoom.Raise() }

// TakeWakeUps reads what has come on the connection, and reports whether it all came from [Receiver.WakePublisher].
func (s *Sender) TakeWakeUps() bool { return s.conn.TakeWakeUps() }

// CountSkipped counts a sample that was meant for the subscriber and will not be queued.
func (s *Sender) CountSkipped() {
	s.skipped++
	s.header.skipped.Store(s.skipped)
}

// SubscriberState returns the other end's state. It pairs with the store in [Receiver.Finish].
func (s *Sender) SubscriberState() State { return State(s.header.subscriber.Load()) }

// WillBeAccepted reports whether a subscriber is certain to accept the link. It is false if that
// had begun to leave by the time that the link was sent, and then nothing may be pushed.
func (s *Sender) WillBeAccepted(subscriber uint64) bool {
	return s.peer.Accepts(s.peerWaiter, subscriber)
}

// Finish tells the subscriber that nothing more will be pushed, and why. It pairs with the load in
// [Receiver.PublisherState].
func (s *Sender) Finish(state State) {
	s.header.publisher.Store(uint32(state))
	fault.At("end/state-stored")
	s.raiseFlag()
}

// Close unmaps the link and hangs up.
func (s *Sender) Close() { s.close() }
