package link

import (
	"errors"

	"github.com/samepage-ipc/samepage/fifo"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/race"
	"github.com/samepage-ipc/samepage/internal/release"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ring"
)

// LaneReader is the subscriber's end of a lane. It has either a Ring or a FIFO.
type LaneReader struct {
	Queue fifo.Taker[Entry] // of either
	FIFO  *fifo.Consumer[Entry]
	Ring  *ring.Consumer[Entry]

	// The last return, while it may be added to.
	openBlock uint32
	openUnits uint64 // all ones if it may not
	open      *uint64

	returns *fifo.Producer[Return]
	runs    runs
}

// NextLane attaches to a lane that the publisher has added, if there is one. Any error
// but [ErrCorrupt] means that it cannot be mapped now.
func (r *Receiver) NextLane() (in LaneReader, found bool, err error) {
	switch count := r.header.lanes.Load(); {
	case count > MaxLanes:
		return LaneReader{}, false, ErrCorrupt
	case int(count) <= r.lanes:
		return LaneReader{}, false, nil
	}
	if err := r.geometry.mapLanes(r.view, r.lanes+1); err != nil {
		return LaneReader{}, false, err
	}
	queue, returns, headers := r.geometry.lane(r.view, r.lanes)
	if r.geometry.Kind == FIFO {
		in.FIFO, err = fifo.NewConsumer[Entry](queue)
	} else {
		in.Ring, err = ring.NewConsumer[Entry](queue)
	}
	if err == nil {
		in.returns, err = fifo.NewProducer[Return](returns)
	}
	if err != nil {
		return LaneReader{}, false, errors.Join(ErrCorrupt, err)
	}
	in.runs = headers
	if in.FIFO != nil {
		in.Queue = in.FIFO.Taker()
	} else {
		in.Queue = in.Ring.Taker()
	}
	in.openUnits = ^uint64(0)
	r.lanes++
	return in, true, nil
}

// NextLaneTicket follows a failure to map a lane. No sample in it, or in a later one, has an earlier turn.
func (r *Receiver) NextLaneTicket() uint64 { return r.header.since[r.lanes].Load() }

// Empty reports whether the lane has nothing, and has had nothing evicted, since
// it was last found empty.
func (in *LaneReader) Empty() bool {
	_, ahead := in.Queue.At(in.Queue.Position())
	return ahead < 0
}

// Head is a copy of a lane's oldest entry and of its run. From a ring it may be torn,
// unless [In.Take] then succeeds.
type Head struct {
	Entry Entry
	Run   RunHeader
}

// Peek copies the oldest entry and its run, and reports whether there is one.
func (in *LaneReader) Peek(into *Head) bool {
	if in.FIFO != nil {
		return in.PeekFast(into)
	}
	var entry [1]Entry
	if in.Ring.Peek(entry[:]) == 0 {
		return false
	}
	into.Entry, into.Run = entry[0], *in.runs.of(entry[0], in.Queue.Position())
	return true
}

// PeekFast is a quicker Peek that knows nothing of a ring's evictions. After any, it is false or else Take fails.
func (in *LaneReader) PeekFast(into *Head) bool {
	front, ahead := in.Queue.At(in.Queue.Position())
	if ahead != 0 {
		return false
	}
	e := *front
	into.Entry, into.Run = e, *in.runs.of(e, in.Queue.Position())
	return true
}

// Observe returns a ring's unread entries, their priority and how many have been evicted
// in all. It leaves an earlier Peek as it was.
func (in *LaneReader) Observe() (unread, priority int, evicted uint64) {
	unread, evicted = in.Ring.Observe()
	tail := in.Queue.Position() + evicted - in.Ring.Missed()
	if e, ahead := in.Queue.At(tail); ahead == 0 {
		priority = int(in.runs.of(*e, tail).Priority)
	}
	return unread, priority, evicted
}

// RunAfter returns the place of the header that follows an entry's by a few. It is for
// prefetching: that run may be yet to come, and its header an old one.
func (in *LaneReader) RunAfter(e Entry, few uint64) *RunHeader {
	return in.runs.at(in.runs.after(e.run(), few), in.Queue.Position())
}

// Take removes the n oldest entries, which the caller has just seen, unless a ring has evicted any.
func (in *LaneReader) Take(n int) bool {
	if in.FIFO == nil {
		return in.Ring.Take(n)
	}
	in.Queue.Skip(uint64(n))
	return true
}

// Len returns the number of unread entries. Peek again after it.
func (in *LaneReader) Len() int {
	if in.FIFO != nil {
		return in.FIFO.Len()
	}
	return in.Ring.Len()
}

// Corrupt reports whether a Peek found nothing because of what the publisher wrote.
func (in *LaneReader) Corrupt() bool {
	if in.FIFO == nil {
		return in.Ring.Corrupt()
	}
	_, ahead := in.Queue.At(in.Queue.Position())
	return ahead > 0
}

// UnmergeableUnits returns the units of a block that cannot be added to the last return: all, if
// that is for another, or else those that have been in it and lent again since.
func (in *LaneReader) UnmergeableUnits(block uint32) uint64 {
	if block != in.openBlock {
		return ^uint64(0)
	}
	return in.openUnits
}

// MergeRelease adds released samples to the last return.
func (in *LaneReader) MergeRelease(units uint64) {
	in.openUnits |= units
	race.Release()
	release.Store64(in.open, in.openUnits) // pairs with the load in Out.NextReturn
	if fault.Enabled {
		fault.At("release/added")
	}
}

// Return hands back samples. It fails only if the publisher has broken the rules, since
// an honest one leaves room for all that it lends.
func (in *LaneReader) Return(samples slab.Set, kind ReturnKind) bool {
	if kind == Released && samples.Units&in.UnmergeableUnits(samples.Block) == 0 {
		in.MergeRelease(samples.Units)
		return true
	}
	entry := in.returns.Stage()
	if entry == nil {
		return false
	}
	entry.Block, entry.Kind, entry.Units = samples.Block, kind, samples.Units
	if fault.Enabled {
		fault.At("release/staged")
	}
	in.returns.CommitQuietly()
	if fault.Enabled {
		fault.At("release/committed")
	}
	in.openBlock, in.openUnits, in.open = samples.Block, samples.Units, &entry.Units
	if kind != Released {
		in.openUnits = ^uint64(0)
	}
	return true
}

// ReturnsUnread reports whether the publisher has yet to take the last return, if that was not Released.
func (in *LaneReader) ReturnsUnread() bool { return in.returns.Len() > 0 }
