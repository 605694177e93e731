package link

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/samepage-ipc/samepage/fifo"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/annex"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/ipc/internal/wait"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
	"github.com/samepage-ipc/samepage/ring"
	"github.com/samepage-ipc/samepage/shm"
)

// Receiver is the subscriber's end of a link.
type Receiver struct {
	end
	Pool   []byte // read-only
	Hello  Hello
	Annex  *annex.Annex
	pool   *shm.Segment
	lanes  int
	raised uint64
}

// Addressee returns the subscriber that a link's message names, or 0.
func Addressee(message []byte) uint64 {
	var hello Hello
	_ = json.Unmarshal(message, &hello) // Accept says what is wrong
	return hello.Subscriber
}

// Accept maps a link that has arrived. On success the receiver owns conn, and
// the files that it has replaced with nil.
func Accept(conn *socket.Conn, message []byte, files []*os.File) (*Receiver, error) {
	r := new(Receiver)
	if err := errors.Join(json.Unmarshal(message, &r.Hello), keyexpr.Validate(r.Hello.Key)); err != nil || r.Hello.Files < 0 || len(files) != 3+r.Hello.Files {
		return nil, errors.Join(socket.ErrMalformed, err)
	}
	g := r.Hello.Geometry
	segment, errLink := shm.Attach(files[0], linkFormat, shm.ReadWrite)
	pool, errPool := shm.Attach(files[1], PoolFormat, shm.ReadOnly)
	board, err := wait.AttachBoard(files[2])
	if err = errors.Join(errLink, errPool, err); err == nil {
		if !g.valid() || len(segment.Bytes()) != g.size() || !r.Hello.fits(len(pool.Bytes())) {
			err = fmt.Errorf("%w: its sizes do not match its segments", socket.ErrMalformed)
		}
	}
	if err != nil {
		for _, s := range []*shm.Segment{segment, pool} {
			if s != nil {
				_ = s.Close()
			}
		}
		if board != nil {
			_ = board.Close()
		}
		return nil, err
	}
	census.join()
	r.end = end{header: headerOf(segment), geometry: g, segment: segment, conn: conn, board: board, slot: r.Hello.Slot}
	r.Pool, r.pool = pool.Bytes(), pool
	r.Annex = annex.New(r.Pool[:r.Hello.PayloadBytes], slices.Clone(files[3:]))
	clear(files[3:])
	return r, nil
}

// Signal follows a take or a return, and pairs with [Sender.Arm].
func (r *Receiver) Signal() {
	if r.header.wantRoom.Changed(r.answered) {
		r.answer()
	}
}

func (r *Receiver) answer() {
	if r.header.wantRoom.Take(&r.answered) {
		r.flag()
	}
}

func (r *Receiver) flag() { r.board.Flag(r.slot, 0) }

// Wake has the publisher take in its returns, though it makes no call. It reports
// false if the publisher has gone, and so may never see them.
func (r *Receiver) Wake() bool {
	r.flag() // also the barrier that a return lacks
	return r.conn.Wake()
}

// Flagged reports whether this link, of those in its bucket, has raised the flag
// since the last call.
func (r *Receiver) Flagged() bool {
	was := r.raised
	r.raised = r.header.raised.Load()
	return r.raised != was
}

// Arm asks to be flagged at the publisher's next push.
func (r *Receiver) Arm() { r.header.wantData.Raise() }

// GrantSolo lets the publisher omit the order while the session's news is as given.
func (r *Receiver) GrantSolo(news uint64) { r.header.solo.Store(news) }

// Skipped returns the samples that were meant for this link and never queued.
func (r *Receiver) Skipped() uint64 { return r.header.skipped.Load() }

// PublisherState returns the other end's state. Load it before the lanes.
func (r *Receiver) PublisherState() State { return State(r.header.publisher.Load()) }

// Finish tells the publisher that this end is Draining or Closed. Once it is
// Closed, the publisher takes back whatever is unread.
func (r *Receiver) Finish(state State) {
	r.header.subscriber.Store(uint32(state))
	if fault.Enabled {
		fault.At("unsubscribe/state-stored")
	}
	r.flag()
}

// Close releases the link. No sample from it may be in use.
func (r *Receiver) Close() {
	annex.Retire(r.Annex, r.pool)
	r.close()
}

// In is the subscriber's end of a lane. It has either a Ring or a FIFO.
type In struct {
	Ring     *ring.Consumer[Descriptor]
	FIFO     *fifo.Consumer[Descriptor]
	Returns  *fifo.Producer[Return]
	Priority int
}

// NextLane attaches to a lane that the publisher has added, if there is one.
func (r *Receiver) NextLane() (in In, found bool, err error) {
	switch count := r.header.lanes.Load(); {
	case count > MaxLanes:
		return In{}, false, ErrCorrupt
	case int(count) <= r.lanes:
		return In{}, false, nil
	}
	queue, returns := r.geometry.lane(r.segment, r.lanes)
	if r.geometry.Kind == FIFO {
		in.FIFO, err = fifo.NewConsumer[Descriptor](queue)
	} else {
		in.Ring, err = ring.NewConsumer[Descriptor](queue)
	}
	if err == nil {
		in.Returns, err = fifo.NewProducer[Return](returns)
	}
	if err != nil {
		return In{}, false, errors.Join(ErrCorrupt, err)
	}
	in.Priority = int(r.header.priorities[r.lanes])
	r.lanes++
	return in, true, nil
}

// Bare reports whether the lane has nothing, and has had nothing evicted, since
// it was last found empty.
func (in *In) Bare() bool {
	if in.FIFO == nil {
		return in.Ring.Front() == nil
	}
	_, n := in.FIFO.Front()
	return n <= 0
}

// Peek copies the oldest descriptor, and reports whether there is one.
func (in *In) Peek(into *[1]Descriptor) bool {
	if in.FIFO != nil {
		return in.FIFO.Peek(into[:]) != 0
	}
	return in.Ring.Peek(into[:]) != 0
}

// Len returns the number of unread descriptors. Peek again after it.
func (in *In) Len() int {
	if in.FIFO != nil {
		return in.FIFO.Len()
	}
	return in.Ring.Len()
}

// Corrupt reports whether a Peek found nothing because of what the publisher wrote.
func (in *In) Corrupt() bool {
	if in.FIFO != nil {
		return in.FIFO.Corrupt()
	}
	return in.Ring.Corrupt()
}

// Seal closes the lane if it is empty.
func (in *In) Seal() bool {
	if in.FIFO != nil {
		return in.FIFO.Seal()
	}
	return in.Ring.Seal()
}
