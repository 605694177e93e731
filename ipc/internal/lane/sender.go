package lane

import (
	"encoding/json"
	"errors"

	"github.com/samepage-ipc/samepage/fifo"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/wait"
	"github.com/samepage-ipc/samepage/ring"
	"github.com/samepage-ipc/samepage/shm"
)

// Sender is the publisher's end of a link.
type Sender struct {
	end
	lanes   int
	skipped uint64
}

// Address says where a subscriber is.
type Address struct {
	Conn  *link.Conn
	Board *wait.Board
	Slot  uint16
}

// Connect makes a link and sends it. On success the sender owns what is in to.
func Connect(to Address, hello Hello, pool *shm.Segment, own *wait.Board) (*Sender, error) {
	if err := checkRoom(own, to.Board); err != nil {
		return nil, err
	}
	segment, err := shm.New(linkFormat, hello.Geometry.size(), shm.ReadWrite)
	if err != nil {
		return nil, err
	}
	message, _ := json.Marshal(hello) // numbers and strings cannot fail
	if err := to.Conn.Send(message, segment.File(), pool.File(), own.File()); err != nil {
		return nil, errors.Join(err, segment.Close())
	}
	_ = segment.CloseFile()
	to.Board.AnnounceLink()
	census.join()
	return &Sender{end: end{
		header: headerOf(segment), geometry: hello.Geometry, segment: segment,
		conn: to.Conn, board: to.Board, slot: to.Slot, bucket: Bucket(hello.Source),
	}}, nil
}

// Solo reports whether the subscriber has no other link, so that descriptors
// need no order. Any new link moves its news before carrying a sample.
func (s *Sender) Solo() bool { return s.header.solo.Load() == s.board.News() }

// Signal follows a commit or an eviction.
func (s *Sender) Signal() { s.signal(&s.header.wantData) }

// Arm asks to be flagged at the subscriber's next take or release.
func (s *Sender) Arm() { s.header.wantRoom.Raise() }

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
	s.flag()
}

// Close releases the link.
func (s *Sender) Close() { s.close() }

// Out is the publisher's end of a lane. It has either a Ring or a FIFO.
type Out struct {
	Ring    *ring.Producer[Descriptor]
	FIFO    *fifo.Producer[Descriptor]
	Returns *fifo.Consumer[Token]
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
		err = fifo.Init[Token](returns, s.geometry.Returns)
	}
	if err == nil {
		out.Returns, err = fifo.NewConsumer[Token](returns)
	}
	if err != nil {
		return Out{}, errors.Join(ErrCorrupt, err)
	}
	s.header.priorities[s.lanes] = priority
	s.lanes++
	s.header.lanes.Store(uint32(s.lanes)) // pairs with the load in NextLane
	s.flag()
	return out, nil
}

// Stage returns the next descriptor to fill, or nil if there is no room.
func (o *Out) Stage() *Descriptor {
	if o.FIFO != nil {
		return o.FIFO.Stage()
	}
	return o.Ring.Stage()
}

// Commit publishes the staged descriptors.
func (o *Out) Commit() error {
	if o.FIFO != nil {
		return o.FIFO.Commit()
	}
	return o.Ring.Commit()
}

// Len returns the number of unread descriptors.
func (o *Out) Len() int {
	if o.FIFO != nil {
		return o.FIFO.Len()
	}
	return o.Ring.Len()
}

// At returns the ith oldest of the descriptors that Len has just counted.
func (o *Out) At(i int) Descriptor {
	if o.FIFO != nil {
		return o.FIFO.At(i)
	}
	return o.Ring.At(i)
}
