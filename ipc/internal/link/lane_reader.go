package link

import (
	"github.com/samepage-ipc/samepage/fifo"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/race"
	"github.com/samepage-ipc/samepage/internal/release"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ring"
)

// LaneReader is the subscriber's end of a lane. It takes entries and sends returns.
type LaneReader struct {
	// Queue reads the entries, whichever of FIFO and Ring is set.
	Queue fifo.Taker[Entry]
	FIFO  *fifo.Consumer[Entry]
	Ring  *ring.Consumer[Entry]

	// These describe the last return, into which further releases from its block are merged.
	lastBlock uint32
	lastUnits uint64  // a copy of *lastWord, or allUnits if nothing may be merged
	lastWord  *uint64 // its Units, in shared memory

	returns *fifo.Producer[Return]
	headers runHeaders
}

const allUnits = ^uint64(0)

// newLaneReader attaches to the queues that the publisher has set up in a lane's memory.
func newLaneReader(kind Kind, entries, returns []byte, headers runHeaders) (r LaneReader, err error) {
	r = LaneReader{lastUnits: allUnits, headers: headers}
	if kind == FIFO {
		r.FIFO, err = fifo.NewConsumer[Entry](entries)
	} else {
		r.Ring, err = ring.NewConsumer[Entry](entries)
	}
	if err != nil {
		return LaneReader{}, err
	}
	if kind == FIFO {
		r.Queue = r.FIFO.Taker()
	} else {
		r.Queue = r.Ring.Taker()
	}
	r.returns, err = fifo.NewProducer[Return](returns)
	return r, err
}

// Empty reports whether nothing has been pushed at the reader's position. A ring whose entries
// have been evicted is not Empty until a Peek has moved past them.
func (r *LaneReader) Empty() bool {
	_, ahead := r.Queue.At(r.Queue.Position())
	return ahead < 0
}

// Front is a copy of a lane's oldest entry and of its run's header. The publisher of a ring can
// overwrite both meanwhile, so the copy is known to be whole only once [LaneReader.Take] has succeeded.
type Front struct {
	Entry Entry
	Run   RunHeader
}

// Peek copies the lane's front, and reports whether there is one.
func (r *LaneReader) Peek(into *Front) bool {
	if r.FIFO != nil {
		return r.PeekFast(into)
	}
	var entry [1]Entry
	if r.Ring.Peek(entry[:]) == 0 {
		return false
	}
	into.Entry = entry[0]
	into.Run = *r.headers.of(entry[0], r.Queue.Position())
	return true
}

// PeekFast is Peek without the check for a ring's evictions. If there have been any, either it
// returns false or the Take after it fails.
func (r *LaneReader) PeekFast(into *Front) bool {
	front, ahead := r.Queue.At(r.Queue.Position())
	if ahead != 0 {
		return false
	}
	e := *front
	into.Run = *r.headers.of(e, r.Queue.Position())
	into.Entry = e
	return true
}

// Take removes the n oldest entries, which the caller has just seen. It fails if a ring has evicted any of them.
func (r *LaneReader) Take(n int) bool {
	if r.FIFO == nil {
		return r.Ring.Take(n)
	}
	r.Queue.Skip(uint64(n))
	return true
}

// Len returns the number of unread entries. It moves past a ring's evictions, so Peek again after it.
func (r *LaneReader) Len() int {
	if r.FIFO != nil {
		return r.FIFO.Len()
	}
	return r.Ring.Len()
}

// Observe returns how many entries of a ring are unread, their priority, and how many have been
// evicted in all. Unlike Len it does not move the reader, so an earlier Peek stays valid.
func (r *LaneReader) Observe() (unread, priority int, evicted uint64) {
	unread, evicted = r.Ring.Observe()
	tail := r.Queue.Position() + evicted - r.Ring.Missed()
	if e, ahead := r.Queue.At(tail); ahead == 0 {
		priority = int(r.headers.of(*e, tail).Priority)
	}
	return unread, priority, evicted
}

// RunAfter returns the header that comes a few runs after an entry's. It is only for prefetching,
// since that run may be yet to come, and the header an old one.
func (r *LaneReader) RunAfter(e Entry, few uint64) *RunHeader {
	return r.headers.at(r.headers.numberAfter(e.run(), few), r.Queue.Position())
}

// Corrupt reports whether a Peek found nothing because the publisher wrote something impossible.
func (r *LaneReader) Corrupt() bool {
	if r.FIFO == nil {
		return r.Ring.Corrupt()
	}
	_, ahead := r.Queue.At(r.Queue.Position())
	return ahead > 0
}

// Return hands samples back to the publisher, by merging them into the last return if it can. It
// fails only if the publisher has broken the rules, since that must leave room for all that it lends.
func (r *LaneReader) Return(samples slab.Set, kind ReturnKind) bool {
	if kind == Released && samples.Units&r.UnmergeableUnits(samples.Block) == 0 {
		r.MergeRelease(samples.Units)
		return true
	}
	entry := r.returns.Stage()
	if entry == nil {
		return false
	}
	entry.Block = samples.Block
	entry.Kind = kind
	entry.Units = samples.Units
	if fault.Enabled {
		fault.At("release/staged")
	}
	r.returns.CommitQuietly()
	if fault.Enabled {
		fault.At("release/committed")
	}
	r.lastBlock = samples.Block
	r.lastUnits = samples.Units
	r.lastWord = &entry.Units
	if kind != Released {
		r.lastUnits = allUnits
	}
	return true
}

// UnmergeableUnits returns the units of a block whose release cannot be merged into the last
// return. They are all of them if that is for another block. Otherwise they are those that it has
// named already, and that the publisher may have lent again since.
func (r *LaneReader) UnmergeableUnits(block uint32) uint64 {
	if block != r.lastBlock {
		return allUnits
	}
	return r.lastUnits
}

// MergeRelease adds released samples to the last return. None may be among its UnmergeableUnits.
func (r *LaneReader) MergeRelease(units uint64) {
	r.lastUnits |= units
	race.Release()
	release.Store64(r.lastWord, r.lastUnits) // pairs with the load in LaneWriter.NextReturn
	if fault.Enabled {
		fault.At("release/added")
	}
}

// ReturnsUnread reports whether the publisher has yet to take the last return. That must not be a
// Released one, which stays in the queue for as long as it is the last.
func (r *LaneReader) ReturnsUnread() bool { return r.returns.Len() > 0 }
