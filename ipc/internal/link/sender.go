package link

import (
	"encoding/json"
	"errors"
	"os"

	"github.com/samepage-ipc/samepage/fifo"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/ipc/internal/wait"
	"github.com/samepage-ipc/samepage/ring"
	"github.com/samepage-ipc/samepage/shm"
)

// Sender is the publisher's end of a link.
type Sender struct {
	end
	bucket  uint8
	lanes   int
	skipped uint64
}

// Address says where a subscriber is.
type Address struct {
	Conn  *socket.Conn
	Board *wait.Board
	Slot  uint16
}

// Connect makes a link and sends it. On success the sender owns what is in to.
func Connect(to Address, hello Hello, pool *shm.Segment, own *wait.Board, more ...*os.File) (*Sender, error) {
	if err := checkRoom(own, to.Board); err != nil {
		return nil, err
	}
	segment, err := shm.New(linkFormat, hello.Geometry.size(), shm.ReadWrite)
	if err != nil {
		return nil, err
	}
	fault.At("link/made")
	message, _ := json.Marshal(hello) // numbers and strings cannot fail
	if err := to.Conn.Send(message, append([]*os.File{segment.File(), pool.File(), own.File()}, more...)...); err != nil {
		return nil, errors.Join(err, segment.Close())
	}
	_ = segment.CloseFile()
	fault.At("link/sent")
	to.Board.AnnounceLink()
	fault.At("link/announced")
	census.join()
	return &Sender{end: end{
		header: headerOf(segment), geometry: hello.Geometry, segment: segment,
		conn: to.Conn, board: to.Board, slot: to.Slot,
	}, bucket: Bucket(hello.Source)}, nil
}

// Solo reports whether the subscriber has no other link, so that descriptors
// need no order. Any new link moves its news before carrying a sample.
func (s *Sender) Solo() bool { return s.header.solo.Load() == s.board.News() }

// Signal follows a commit or an eviction, and pairs with [Receiver.Arm].
func (s *Sender) Signal() {
	if s.header.wantData.Changed(s.answered) {
		s.answer()
	}
}

func (s *Sender) answer() {
	if s.header.wantData.Take(&s.answered) {
		s.flag()
	}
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

// Skip counts a sample that the subscriber should have had.
func (s *Sender) Skip() {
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

// Out is the publisher's end of a lane. It has either a Ring or a FIFO.
type Out struct {
	Ring    *ring.Producer[Descriptor]
	FIFO    *fifo.Producer[Descriptor]
	Returns *fifo.Consumer[Return]
}

// AddLane sets up a lane. The caller must then check SubscriberState before it
// pushes: a draining subscriber stores its state and then counts the lanes, so
// either it sees this lane or the caller sees that state.
func (s *Sender) AddLane(priority uint16, evicted func(*Descriptor)) (out Out, err error) {
	queue, returns := s.geometry.lane(s.segment, s.lanes)
	if s.geometry.Kind == FIFO {
		if err = fifo.Init[Descriptor](queue, s.geometry.Capacity); err == nil {
			out.FIFO, err = fifo.NewProducer[Descriptor](queue)
		}
	} else if err = ring.Init[Descriptor](queue, s.geometry.Capacity); err == nil {
		out.Ring, err = ring.NewProducer(queue, evicted)
	}
	if err == nil {
		err = fifo.Init[Return](returns, s.geometry.Returns)
	}
	if err == nil {
		out.Returns, err = fifo.NewConsumer[Return](returns)
	}
	if err != nil {
		return Out{}, errors.Join(ErrCorrupt, err)
	}
	s.header.priorities[s.lanes] = priority
	s.lanes++
	fault.At("link/lane-made")
	s.header.lanes.Store(uint32(s.lanes)) // pairs with the load in NextLane
	fault.At("link/lane-counted")
	s.flag()
	return out, nil
}

// Err returns why the lane takes no more, or nil.
func (o *Out) Err() error {
	if o.FIFO != nil {
		return o.FIFO.Err()
	}
	return o.Ring.Err()
}

// Len returns the number of unread descriptors.
func (o *Out) Len() int {
	if o.FIFO != nil {
		return o.FIFO.Len()
	}
	return o.Ring.Len()
}
