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
	endpoint
	Pool      *mapping.View // read-only
	Hello     Hello
	Device    *device.Mapping
	lanes     int    // how many NextLane has returned
	flagsSeen uint64 // header.flagsRaised at the last TakeFlag

	// These are for a request that an unfenced publisher may have missed; see Arm.
	armedAt       int64
	barrierForced bool
}

// Accept maps a link that has arrived. On success the receiver owns conn, and the files that it
// has replaced with nil.
func Accept(conn *socket.Conn, message []byte, files []*os.File) (*Receiver, error) {
	r := new(Receiver)
	hello := &r.Hello
	err := json.Unmarshal(message, hello)
	err = errors.Join(err, keyexpr.Validate(hello.Key))
	if err != nil || hello.DeviceFiles < 0 || len(files) != linkFiles+hello.DeviceFiles || !hello.Lanes.valid() {
		return nil, errors.Join(socket.ErrMalformed, err)
	}
	r.endpoint = endpoint{laneConfig: hello.Lanes, conn: conn, peerWaiter: hello.Waiter}
	if err := r.mapSegments(files[0], files[1], files[2]); err != nil {
		for _, view := range []*mapping.View{r.view, r.Pool} {
			if view != nil {
				view.Close()
			}
		}
		return nil, err
	}
	localControls.updateOutOfMappings()
	r.Device = device.NewMapping(r.Pool.Clone(), hello.FixedBytes, slices.Clone(files[linkFiles:]))
	clear(files[linkFiles:])
	return r, nil
}

// mapSegments checks and maps the link, the publisher's control block, and the start of the pool.
// The rest of the pool is mapped as samples are taken, so that any number of links can be attached.
func (r *Receiver) mapSegments(link, pool, control *os.File) (err error) {
	if err := errors.Join(shm.CheckSealed(link), shm.CheckSealed(pool)); err != nil {
		return err
	}
	r.view, err = r.laneConfig.mapLink(link)
	if err != nil {
		return err
	}
	r.Pool, err = mapping.Open(pool, mapping.Options{Format: PoolFormat, Access: shm.ReadOnly, Bytes: InitialMapBytes})
	if err != nil {
		return err
	}
	if r.view.Size() != r.laneConfig.linkBytes(MaxLanes) || !r.Hello.fits(r.Pool.Size()) {
		return fmt.Errorf("%w: its sizes do not match its segments", socket.ErrMalformed)
	}
	r.header = headerOf(r.view)
	if err := r.laneConfig.mapLanes(r.view, int(min(r.header.lanes.Load(), MaxLanes))); err != nil {
		return err
	}
	r.peer, err = wake.AttachControl(control)
	return err
}

// NextLane attaches to the next lane that the publisher has added, if there is one. Any error but
// [ErrCorrupt] means that the lane cannot be mapped now.
func (r *Receiver) NextLane() (lane LaneReader, found bool, err error) {
	count := r.header.lanes.Load() // pairs with the store in Sender.AddLane
	switch {
	case count > MaxLanes:
		return LaneReader{}, false, ErrCorrupt
	case int(count) <= r.lanes:
		return LaneReader{}, false, nil
	}
	if err := r.laneConfig.mapLanes(r.view, r.lanes+1); err != nil {
		return LaneReader{}, false, err
	}
	entries, returns, headers := r.laneConfig.laneMemory(r.view, r.lanes)
	lane, err = newLaneReader(r.laneConfig.Kind, entries, returns, headers)
	if err != nil {
		return LaneReader{}, false, errors.Join(ErrCorrupt, err)
	}
	r.lanes++
	return lane, true, nil
}

// NextLaneTicket returns the earliest ticket that a sample can have in the lane that NextLane has
// failed to map, or in a later one.
func (r *Receiver) NextLaneTicket() uint64 { return r.header.laneTickets[r.lanes].Load() }

// Signal raises the publisher's flag if it has asked for one. Call it after a take or a return.
// It pairs with [Sender.Arm].
func (r *Receiver) Signal() {
	if r.header.wantRoom.Take(&r.answered) {
		r.raiseFlag()
	}
}

// SignalDue reports whether [Receiver.Signal] may have anything to do. It is small enough to inline.
func (r *Receiver) SignalDue() bool { return r.header.wantRoom.Changed(r.answered) }

// SignalCheck is a copy of what [Receiver.SignalDue] reads, for a fast path to keep beside its own
// fields. It is valid until the next Signal.
type SignalCheck struct {
	wantRoom *shm.Request
	answered uint64
}

// SignalCheck returns a check that is valid until the next Signal.
func (r *Receiver) SignalCheck() SignalCheck { return SignalCheck{&r.header.wantRoom, r.answered} }

// SlowBits returns zero if no signal is due.
func (c *SignalCheck) SlowBits() uint64 { return c.wantRoom.Difference(c.answered) }

// raiseFlag makes the publisher look at its links, and wakes it if it sleeps.
func (r *Receiver) raiseFlag() { r.peer.Flag(r.peerWaiter, 0) }

// WakePublisher has the publisher read its returns, even if its user makes no call. It reports
// false if the publisher has hung up, and so may never read them.
func (r *Receiver) WakePublisher() bool {
	r.raiseFlag() // also the barrier that a return lacks
	return r.conn.Wake()
}

// TakeFlag reports whether this link's publisher has raised its flag since the last call. The flag
// itself cannot say, since several links share it. It pairs with the add in Sender.raiseFlag.
// A flag also answers the last Arm, so its rechecks start over.
func (r *Receiver) TakeFlag() bool {
	raised := r.header.flagsRaised.Load()
	if raised == r.flagsSeen {
		return false
	}
	r.flagsSeen = raised
	r.armedAt = 0
	r.barrierForced = false
	return true
}

// An unfenced publisher can miss a request just as the subscriber misses its push. That push lands
// within a microsecond, and the next push sees the request. So the subscriber looks again at growing
// intervals, and pays for a system call only if the publisher stays silent.
const (
	firstRecheck      = 100 * time.Microsecond
	forceBarrierAfter = 250 * time.Millisecond
)

// Arm asks for a flag at the publisher's next push, and pairs with [Sender.Signal]. If it returns
// zero, one more look at the lanes finds any push that raises no flag. Otherwise the link is
// unfenced, and the caller must arm and look again within the time returned.
func (r *Receiver) Arm() time.Duration {
	r.header.wantData.Raise()
	if r.barrierForced || !r.Unfenced() {
		return 0
	}
	now := clock.Now()
	r.armedAt = cmp.Or(r.armedAt, now)
	if waited := time.Duration(now - r.armedAt); waited < forceBarrierAfter {
		return min(max(7*waited, firstRecheck), forceBarrierAfter-waited)
	}
	barrier.TryMachine() // if it is refused, the wait so far has been far longer than Machine's
	r.barrierForced = true
	return 0
}

// Unfenced reports whether the publisher has no barrier between a push and its look at this end's words.
func (r *Receiver) Unfenced() bool { return r.header.unfenced.Load() != 0 }

// Skipped returns how many samples were meant for this link and never queued.
func (r *Receiver) Skipped() uint64 { return r.header.skipped.Load() }

// PublisherState returns the other end's state. It pairs with the store in [Sender.Finish], so load
// it before the lanes: once it is not Open, they have every sample that will come.
func (r *Receiver) PublisherState() State { return State(r.header.publisher.Load()) }

// Finish tells the publisher that this end is Draining or Closed. Once it is Closed, the publisher
// takes back whatever is unread. It pairs with the load in [Sender.SubscriberState].
func (r *Receiver) Finish(state State) {
	r.header.subscriber.Store(uint32(state))
	r.header.wantData.Raise() // so that a push which is under way goes on to load the state
	if fault.Enabled {
		fault.At("unsubscribe/state-stored")
	}
	r.raiseFlag()
}

// EndDrain tells the publisher that nothing more will be read. It reports false if a last push has
// got in first, and then the caller must look once more. It pairs with [Sender.LastPushAccepted].
//
// Before it, call [Receiver.Finish] with Draining, force a barrier if the link is unfenced, and
// find every lane empty.
func (r *Receiver) EndDrain() bool { return r.header.drainRace.CompareAndSwap(undecided, drainWon) }

// Close unmaps the link and the pool, and hangs up. No sample from the link may be in use.
func (r *Receiver) Close() {
	r.Device.Retire()
	r.Pool.Close()
	r.close()
}
