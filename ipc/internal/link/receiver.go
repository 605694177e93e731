package link

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/samepage-ipc/samepage/internal/barrier"
	"github.com/samepage-ipc/samepage/internal/clock"
	"github.com/samepage-ipc/samepage/internal/device"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/mapping"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
	"github.com/samepage-ipc/samepage/shm"
)

// Receiver is the subscriber's end of a link.
type Receiver struct {
	end
	Pool   *mapping.View // read-only
	Hello  Hello
	Device *device.Mapping
	lanes  int
	raised uint64

	// For a request that an unfenced publisher may have missed.
	armedAt int64
	forced  bool // its barrier has been made for it
}

// Addressee returns the subscriber that a link's message names, or 0, and the link's Turn.
func Addressee(message []byte) (subscriber, turn uint64) {
	var hello Hello
	_ = json.Unmarshal(message, &hello) // Accept says what is wrong
	return hello.Subscriber, hello.Ticket
}

// Accept maps a link that has arrived. On success the receiver owns conn, and
// the files that it has replaced with nil.
func Accept(conn *socket.Conn, message []byte, files []*os.File) (*Receiver, error) {
	r := new(Receiver)
	if err := errors.Join(json.Unmarshal(message, &r.Hello), keyexpr.Validate(r.Hello.Key)); err != nil ||
		r.Hello.DeviceFiles < 0 || len(files) != 3+r.Hello.DeviceFiles || !r.Hello.Lanes.valid() {
		return nil, errors.Join(socket.ErrMalformed, err)
	}
	r.geometry, r.conn, r.slot = r.Hello.Lanes, conn, r.Hello.Waiter
	if err := r.mapAll(files[0], files[1], files[2]); err != nil {
		for _, view := range []*mapping.View{r.view, r.Pool} {
			if view != nil {
				view.Close()
			}
		}
		return nil, err
	}
	census.update()
	r.Device = device.NewMapping(r.Pool.Clone(), r.Hello.FixedBytes, slices.Clone(files[3:]))
	clear(files[3:])
	return r, nil
}

// mapAll maps little of the pool, so that any number of links can be attached. The rest follows as samples are taken.
func (r *Receiver) mapAll(link, pool, board *os.File) (err error) {
	if err := errors.Join(shm.CheckSealed(link), shm.CheckSealed(pool)); err != nil {
		return err
	}
	if r.view, err = r.geometry.open(link); err != nil {
		return err
	}
	if r.Pool, err = mapping.Open(pool, mapping.Options{Format: PoolFormat, Access: shm.ReadOnly, Bytes: InitialMapBytes}); err != nil {
		return err
	}
	if r.view.Size() != r.geometry.size(MaxLanes) || !r.Hello.fits(r.Pool.Size()) {
		return fmt.Errorf("%w: its sizes do not match its segments", socket.ErrMalformed)
	}
	r.header = headerOf(r.view)
	if err := r.geometry.mapLanes(r.view, int(min(r.header.lanes.Load(), MaxLanes))); err != nil {
		return err
	}
	r.board, err = wake.AttachControl(board)
	return err
}

// Quiet follows a take or a return, and reports whether [Receiver.Signal] can be left out.
func (r *Receiver) Quiet() bool { return !r.header.wantRoom.Changed(r.answered) }

// SignalCheck is [Receiver.Quiet] with nothing to look up, and is good until the next Signal.
type SignalCheck struct {
	wantRoom *shm.Request
	answered uint64
}

// SignalCheck returns the receiver's.
func (r *Receiver) SignalCheck() SignalCheck { return SignalCheck{&r.header.wantRoom, r.answered} }

// SlowBits is zero if the receiver is Quiet.
func (l *SignalCheck) SlowBits() uint64 { return l.wantRoom.Difference(l.answered) }

// Signal follows a take or a return, and pairs with [Sender.Arm].
func (r *Receiver) Signal() {
	if r.header.wantRoom.Take(&r.answered) {
		r.flag()
	}
}

func (r *Receiver) flag() { r.board.Flag(r.slot, 0) }

// WakePublisher has the publisher take in its returns, though it makes no call. It reports
// false if the publisher has gone, and so may never see them.
func (r *Receiver) WakePublisher() bool {
	r.flag() // also the barrier that a return lacks
	return r.conn.Wake()
}

// TakeFlag reports whether this link, of those in its bucket, has raised the flag
// since the last call.
func (r *Receiver) TakeFlag() bool {
	was := r.raised
	r.raised = r.header.raised.Load()
	if r.raised == was {
		return false
	}
	r.armedAt, r.forced = 0, false
	return true
}

// An unfenced publisher's push lands within a microsecond, and its next push ends the doubt.
// So a subscriber looks again after a growing time, and makes the system call only for one
// that has fallen silent.
const (
	firstLook  = 100 * time.Microsecond
	forceAfter = 250 * time.Millisecond
)

// Arm asks to be flagged at the publisher's next push. If it returns zero, a look after
// it finds any push that raises no flag. Otherwise arm and look again within that time.
func (r *Receiver) Arm() time.Duration {
	r.header.wantData.Raise()
	if r.forced || !r.Unfenced() {
		return 0
	}
	now := clock.Now()
	r.armedAt = cmp.Or(r.armedAt, now)
	if waited := time.Duration(now - r.armedAt); waited < forceAfter {
		return min(max(7*waited, firstLook), forceAfter-waited)
	}
	barrier.TryMachine() // if it is refused, the wait so far has been far longer than Machine's
	r.forced = true
	return 0
}

// Unfenced reports whether the publisher has no barrier between a push and its look at this end's words.
func (r *Receiver) Unfenced() bool { return r.header.unfenced.Load() != 0 }

// EndDrain follows [Receiver.Finish] with Draining, a barrier if the link was unfenced, and then a
// look that found every lane empty. If it is false a last push got in, so look once more.
func (r *Receiver) EndDrain() bool { return r.header.verdict.CompareAndSwap(undecided, drainEnded) }

// Skipped returns the samples that were meant for this link and never queued.
func (r *Receiver) Skipped() uint64 { return r.header.skipped.Load() }

// PublisherState returns the other end's state. Load it before the lanes.
func (r *Receiver) PublisherState() State { return State(r.header.publisher.Load()) }

// Finish tells the publisher that this end is Draining or Closed. Once it is
// Closed, the publisher takes back whatever is unread.
func (r *Receiver) Finish(state State) {
	r.header.subscriber.Store(uint32(state))
	r.header.wantData.Raise() // so that a push which is under way goes on to load the state
	if fault.Enabled {
		fault.At("unsubscribe/state-stored")
	}
	r.flag()
}

// Close releases the link. No sample from it may be in use.
func (r *Receiver) Close() {
	r.Device.Retire()
	r.Pool.Close()
	r.close()
}
