package link

import (
	"encoding/json"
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
	end
	bucket  uint8
	lanes   int
	skipped uint64
	turns   *wake.TicketCounter
	turn    uint64

	// quiet is the value of wantData at which a push needs nothing after it. It is
	// one that the word never has, unless the link is unfenced.
	quiet  uint64
	streak int // pushes since the subscriber last asked for a flag

	// What a Ring's tally has of this link, and at which of its session's pulses.
	tally   wake.MissCounter
	tallied int
	pulse   uint32
}

const never = math.MaxUint64

// unfenceAfter is the streak that shows a subscriber to be polling, or busy.
const unfenceAfter = 1024

// Address says where a subscriber is.
type Address struct {
	Conn    *socket.Conn
	Control *wake.Control
	Waiter  uint16
	Misses  wake.MissCounter
}

// Connect makes a link and sends it, with a read-only descriptor of the pool. On success the sender owns what is in to.
func Connect(to Address, hello Hello, pool *os.File, own *wake.Control, more ...*os.File) (*Sender, error) {
	file, err := shm.NewFile(linkFormat, hello.Lanes.size(MaxLanes))
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // only in memory
	view, err := hello.Lanes.open(file)
	if err != nil {
		return nil, err
	}
	fault.At("link/made")
	s := &Sender{
		end:    end{header: headerOf(view), geometry: hello.Lanes, view: view, conn: to.Conn, board: to.Control, slot: to.Waiter},
		bucket: FlagBucket(hello.Source), turns: to.Control.Tickets(to.Waiter), quiet: never, tally: to.Misses, pulse: to.Control.Heartbeats(),
	}
	to.Control.ExpectHeartbeat(s.pulse)
	hello.Ticket = s.turns.Last()
	message, _ := json.Marshal(hello) // numbers and strings cannot fail
	if err := to.Conn.Send(message, append([]*os.File{file, pool, own.File()}, more...)...); err != nil {
		view.Close()
		return nil, err
	}
	fault.At("link/sent")
	to.Control.AnnounceLink()
	fault.At("link/announced")
	census.update()
	return s, nil
}

// Signal follows a push or an eviction, and then a barrier. It pairs with [Receiver.Arm].
//
// The barrier is a third of the cost of a push, so a link whose subscriber has long asked
// for nothing becomes unfenced. The subscriber can tell, and makes up for it.
func (s *Sender) Signal() {
	if s.header.wantData.Take(&s.answered) {
		s.streak = 0
		if s.quiet != never {
			s.quiet = never
			s.header.unfenced.Store(0)
		}
		s.flag()
		return
	}
	s.streak++
	if s.streak >= unfenceAfter && s.quiet == never && barrier.Available() {
		s.header.unfenced.Swap(1) // before the next load of wantData; pairs with the load in Arm
		s.quiet = s.answered
		if fault.Enabled {
			fault.At("link/unfenced")
		}
	}
}

// LastPushAccepted follows a push that found the subscriber no longer Open. It is true
// if the subscriber will read that push, or had done so. Nothing more may be pushed.
func (s *Sender) LastPushAccepted(out *LaneWriter) bool {
	return s.header.verdict.CompareAndSwap(undecided, pushAccepted) || out.Len() == 0
}

func (s *Sender) flag() {
	if fault.Enabled {
		fault.At("flag/due")
	}
	s.header.raised.Add(1) // pairs with the load in Flagged
	if fault.Enabled {
		fault.At("flag/link-marked")
	}
	s.board.Flag(s.slot, s.bucket)
}

// Arm asks to be flagged at the subscriber's next take or release. Those have no
// barrier, so one that is under way may miss the request and be missed by the
// next look: a publisher that sleeps must look again after a while.
func (s *Sender) Arm() { s.header.wantRoom.Raise() }

// TakeWakeUps follows input on the connection, and reports whether it all came from [Receiver.Wake].
func (s *Sender) TakeWakeUps() bool { return s.conn.TakeWakeUps() }

// CountSkipped counts a sample that the subscriber should have had.
func (s *Sender) CountSkipped() {
	s.skipped++
	s.header.skipped.Store(s.skipped)
}

// SubscriberState returns the other end's state.
func (s *Sender) SubscriberState() State { return State(s.header.subscriber.Load()) }

// Finish says that nothing more will be pushed. It pairs with the load in
// [Receiver.PublisherState].
func (s *Sender) Finish(state State) {
	s.header.publisher.Store(uint32(state))
	fault.At("end/state-stored")
	s.flag()
}

// Close releases the link.
func (s *Sender) Close() { s.close() }
