package link

import (
	"errors"
	"iter"
	"sync/atomic"
	"unsafe"

	"github.com/samepage-ipc/samepage/fifo"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/prefetch"
	"github.com/samepage-ipc/samepage/internal/slab"
	_ "github.com/samepage-ipc/samepage/internal/spsc" // or the compiler cannot inline it into ring and fifo
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
	"github.com/samepage-ipc/samepage/ring"
	"github.com/samepage-ipc/samepage/shm"
)

// LaneWriter is the publisher's end of a lane. It has either a Ring or a FIFO.
type LaneWriter struct {
	// All that adding a sample to an open run touches.
	Queue    fifo.Appender[Entry]
	run      Entry // the open run's number, in its place
	turns    *wake.TicketCounter
	turn     uint64
	wantData *shm.Request
	quiet    uint64 // the sender's, as of the last run or Signal

	FIFO    *fifo.Producer[Entry]
	Ring    *ring.Producer[Entry]
	sender  *Sender
	runs    runs
	start   uint64 // the position of the open run
	returns fifo.Taker[Return]
	seen    uint64 // the units of the oldest return that NextReturn has given already
}

// AddLane sets up a lane. The caller must then check SubscriberState before it
// pushes: a draining subscriber stores its state and then counts the lanes, so
// either it sees this lane or the caller sees that state. Any error but [ErrCorrupt]
// means that it cannot be mapped now.
func (s *Sender) AddLane() (out LaneWriter, err error) {
	if err := s.geometry.mapLanes(s.view, s.lanes+1); err != nil {
		return LaneWriter{}, err
	}
	queue, returns, headers := s.geometry.lane(s.view, s.lanes)
	out = LaneWriter{turns: s.turns, wantData: &s.header.wantData, sender: s, runs: headers}
	if s.geometry.Kind == FIFO {
		if err = fifo.Init[Entry](queue, s.geometry.Capacity); err == nil {
			out.FIFO, err = fifo.NewProducer[Entry](queue)
		}
	} else if err = ring.Init[Entry](queue, s.geometry.Capacity); err == nil {
		out.Ring, err = ring.NewProducer[Entry](queue, nil)
	}
	if err == nil {
		err = fifo.Init[Return](returns, s.geometry.ReturnCapacity)
	}
	var back *fifo.Consumer[Return]
	if err == nil {
		back, err = fifo.NewConsumer[Return](returns)
	}
	if err != nil {
		return LaneWriter{}, errors.Join(ErrCorrupt, err)
	}
	out.returns = back.Taker()
	if out.FIFO != nil {
		out.Queue = out.FIFO.Appender()
	} else {
		out.Queue = out.Ring.Appender()
	}
	s.header.since[s.lanes].Store(s.turns.Last())
	s.lanes++
	fault.At("link/lane-made")
	s.header.lanes.Store(uint32(s.lanes)) // pairs with the load in NextLane
	fault.At("link/lane-counted")
	s.flag()
	return out, nil
}

// OpenRun returns the header of the run that the next push begins, with a current turn.
// The caller fills in all the rest.
func (o *LaneWriter) OpenRun() *RunHeader {
	_, head := o.Queue.Cursors()
	if head != o.start { // else the last run has had no entry, and this one takes its place
		o.start, o.run = head, Entry(o.runs.after(o.run.run(), 1))<<runShift
	}
	s, header := o.sender, o.runs.at(o.run.run(), head)
	s.turn = s.turns.Next(s.turn)
	o.turn, o.quiet, header.Ticket = s.turn, s.quiet, s.turn
	return header
}

// Append pushes an entry of the open run, with no barrier. A FIFO must have room for it.
func (o *LaneWriter) Append(e Entry) { o.Queue.Append(e | o.run) }

// AppendAll is [Out.Append] for entries that the subscriber is to see together. It changes them.
func (o *LaneWriter) AppendAll(entries []Entry) {
	if len(entries) == 1 {
		o.Append(entries[0] % (1 << runShift))
		return
	}
	for i, e := range entries {
		entries[i] = e%(1<<runShift) | o.run
	}
	o.Queue.AppendAll(entries)
}

const slotsPerLine = 4

// Prefetch starts to fetch what the next runs will write, which was last in the subscriber's cache.
func (o *LaneWriter) Prefetch() {
	_, head := o.Queue.Cursors()
	prefetch.ForWrite(unsafe.Pointer(o.runs.at(o.runs.after(o.run.run(), 2), head)))
	o.Queue.Prefetch(slotsPerLine, 2*MaxRun) // but not the line that the subscriber is polling
}

// PrefetchReturns starts to fetch what the next harvest will read.
func (o *LaneWriter) PrefetchReturns() { o.returns.Prefetch(1, 2) }

// TicketSlowBits is zero while the open run's turn is current.
func (o *LaneWriter) TicketSlowBits() uint64 { return o.turns.Last() ^ o.turn }

// SignalSlowBits follows a push, and is zero if [Out.Signal] can be left out.
func (o *LaneWriter) SignalSlowBits() uint64 { return o.wantData.Difference(o.quiet) }

// Signal is [Sender.Signal].
func (o *LaneWriter) Signal() {
	o.sender.Signal()
	o.quiet = o.sender.quiet
}

// Corrupt reports whether the subscriber has been caught with an impossible cursor.
func (o *LaneWriter) Corrupt() bool {
	if o.FIFO != nil {
		return o.FIFO.Err() != nil
	}
	return o.Ring.Err() != nil
}

// Len returns the number of unread entries.
func (o *LaneWriter) Len() int {
	if o.FIFO != nil {
		return o.FIFO.Len()
	}
	return o.Ring.Len()
}

// EntryAt returns the ith oldest entry of a ring as of the last [Out.Len], and its run. A negative
// i reaches those just evicted. The subscriber can write both, so check the buffer's name.
func (o *LaneWriter) EntryAt(i int) (Entry, *RunHeader) { return o.withRun(o.Ring.At(i), i) }

func (o *LaneWriter) withRun(e Entry, i int) (Entry, *RunHeader) {
	tail, _ := o.Queue.Cursors()
	return e, o.runs.of(e, tail+uint64(i))
}

// Unread yields the names of the unread buffers, oldest first. They too must be checked.
func (o *LaneWriter) Unread() iter.Seq[slab.ID] {
	return func(yield func(slab.ID) bool) {
		if o.FIFO == nil {
			for i := range o.Ring.Len() {
				if e, run := o.EntryAt(i); !yield(run.BufferID(e)) {
					return
				}
			}
			return
		}
		i := 0
		for e := range o.FIFO.Unread() {
			if _, run := o.withRun(e, i); !yield(run.BufferID(e)) {
				return
			}
			i++
		}
	}
}

// NextReturn returns samples that the subscriber has handed back since the last call, and
// whether there were any. An impossible return comes out as one with no units.
func (o *LaneWriter) NextReturn() (slab.Set, ReturnKind, bool) {
	for {
		// The successor first: once there is one, the subscriber adds no more to this return.
		_, successor := o.returns.At(o.returns.Position() + 1)
		entry, ahead := o.returns.At(o.returns.Position())
		if ahead != 0 {
			return slab.Set{}, Released, ahead > 0
		}
		final := successor == 0
		units, kind := atomic.LoadUint64(&entry.Units), entry.Kind // pairs with the store in In.ReleaseMore
		fresh := slab.Set{Block: entry.Block, Units: units &^ o.seen}
		o.seen = units
		if final || kind != Released {
			o.returns.Skip(1)
			o.seen = 0
			if fault.Enabled {
				fault.At("loan/return-taken")
			}
		}
		if fresh.Units != 0 || units == 0 {
			return fresh, kind, true
		}
		if !final {
			return slab.Set{}, Released, false
		}
	}
}
