package fanin

import (
	"github.com/samepage-ipc/samepage/fifo"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/release"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Cursor is the fast path. It takes and releases further samples of the open run, which is the one
// that [Queue.Take] last took from. Take has made every check that the run's samples have in
// common, and they enter the queue's counts only when the run is closed.
//
// Its methods are steps that are small enough for package ipc to inline. Those that return slow
// bits return zero if the fast path applies, so that a caller can OR several and branch once.
type Cursor struct {
	entries   fifo.Taker[link.Entry]
	run       *HeldRun   // nil while no run is open
	nextIndex uint64     // in the run, of the next sample
	lastEntry link.Entry // that was taken
	maxUnits  uint64     // that the run may have held; each sample has at least one, so this bounds their number too
	sequence  uint64     // of the run's first sample
	topics    []*Topic   // the lane's, by number
	signal    link.SignalCheck

	contended, isRing bool
	// otherLanes could get a sample that comes before the run's next, with no flag to say so.
	otherLanes []fifo.Taker[link.Entry]

	lane       *Lane
	firstIndex uint64 // in the run, of the first sample that the cursor has taken or will take
}

// Open reports whether a run is open.
func (c *Cursor) Open() bool { return c.run != nil }

// Front returns the oldest entry in the open run's lane, if ahead is zero. It is negative if the
// lane is empty, and positive if a ring's publisher has lapped the reader. A run must be open.
func (c *Cursor) Front() (_ link.Entry, ahead int64) {
	entry, ahead := c.entries.At(c.entries.Position())
	return *entry, ahead
}

// IndexSlowBits returns zero if an entry continues the run.
func (c *Cursor) IndexSlowBits(e link.Entry) uint64 { return e.Index() ^ c.nextIndex }

// Topic returns an entry's topic, which is right only if the slow bits are zero.
func (c *Cursor) Topic(e link.Entry) (_ *Topic, slowBits uint64) {
	return cachedTopic(c.topics, e.Topic())
}

// SignalSlowBits returns zero unless the publisher has asked for a flag. The fast path checks that
// before a take or a return and not after, which only widens a race that the publisher's timer covers.
func (c *Cursor) SignalSlowBits() uint64 { return c.signal.SlowBits() }

// Fits reports whether the holding limit allows an entry.
func (c *Cursor) Fits(e link.Entry) bool { return c.run.units+e.Units() <= c.maxUnits }

// Contended reports whether the front entry could be evicted, or overtaken by one in another lane.
// If so, use [Queue.TryAdvance] in place of Advance.
func (c *Cursor) Contended() bool { return c.contended }

// Advance removes the front entry from the lane.
func (c *Cursor) Advance() { c.entries.Skip(1) }

// Hold returns the sample for the entry that has just been removed, and marks it as held.
func (c *Cursor) Hold(e link.Entry, topic *Topic) Sample {
	h, index := c.run, c.nextIndex
	c.nextIndex = index + 1
	c.lastEntry = e
	h.units += e.Units()
	release.Store64(&h.live, h.live|1<<(e%64))
	return Sample{h, h.tag(e), topic, c.sequence + index}
}

// IsOpenRun reports whether a record is the open run's.
func (c *Cursor) IsOpenRun(h *HeldRun) bool { return h == c.run }

// ReleaseSlowBits returns zero if a handle in the open run is live, and its release can be merged
// into the lane's last return.
func (c *Cursor) ReleaseSlowBits(h *HeldRun, t Tag) uint64 {
	return (uint64(t)>>32 ^ uint64(h.version)) | t.bit()&(^h.live|c.lane.reader.UnmergeableUnits(h.block))
}

// Release releases a handle for which ReleaseSlowBits and SignalSlowBits are zero.
func (c *Cursor) Release(h *HeldRun, t Tag) {
	h.releaseInOpenRun(t)
	c.lane.reader.MergeRelease(t.bit())
}

// taken returns how many samples the cursor has taken from the open run.
func (c *Cursor) taken() uint64 { return c.nextIndex - c.firstIndex }

// TryAdvance removes the n oldest entries from the open run's lane, which the caller has seen. It
// fails if a ring has evicted any, or if another lane or a new link may have an earlier sample.
func (q *Queue) TryAdvance(n int) bool {
	c := &q.Cursor
	for _, other := range c.otherLanes {
		if _, ahead := other.At(other.Position()); ahead >= 0 {
			return false
		}
	}
	switch {
	case !q.waiter.UpToDate(q.Generation):
		return false
	case c.isRing:
		return c.entries.TrySkip(n)
	}
	c.entries.Skip(uint64(n))
	return true
}

// TakeFromRun is the fast path for a batch. It fills the start of into with further samples of the
// open run, if there is one, and returns their number.
func (q *Queue) TakeFromRun(into []Sample) (n int) {
	c := &q.Cursor
	if !c.Open() {
		return 0
	}
	into = into[:min(len(into), link.MaxRun)]
	h, position := c.run, c.entries.Position()
	live, units := h.live, h.units
	common := Sample{h, h.tag(0), noTopics[0], c.sequence + c.nextIndex}
	for ; n < len(into); n++ {
		entry, ahead := c.entries.At(position + uint64(n))
		e := *entry
		if e.Topic() != common.Topic.number {
			topic, slowBits := c.Topic(e)
			if slowBits != 0 {
				break
			}
			common.Topic = topic
		}
		if uint64(ahead)|(e.Index()^(c.nextIndex+uint64(n))) != 0 || units+e.Units() > c.maxUnits {
			break
		}
		into[n] = Sample{h, common.Tag | Tag(uint32(e)), common.Topic, common.Sequence + uint64(n)}
		live |= 1 << (e % 64)
		units += e.Units()
	}
	if n == 0 {
		return 0
	}
	advanced := q.TryAdvance(n)
	if !advanced {
		clear(into[:n])
		return 0
	}
	if fault.Enabled {
		fault.At("take/rest")
	}
	c.nextIndex += uint64(n)
	h.units = units
	release.Store64(&h.live, live)
	q.signal(c.lane.link)
	return n
}

// openRun points the cursor at the rest of the run whose front has just been taken from a lane and
// recorded in h. It reports false, and opens nothing, if those samples could need checks of their own.
func (q *Queue) openRun(ln *Lane, h *HeldRun) bool {
	l, header := ln.link, &ln.front.Run
	switch {
	case runEnd(header) > uint64(len(l.pool)), h.stride == 0: // some of the run may not be mapped
		return false
	case h.stride > link.MaxEntrySize, header.Size|h.envelopeBytes != 0: // an entry alone does not describe a sample
		return false
	case l.heldPayloadBytes >= l.maxPayloadBytes:
		return false
	}
	c := &q.Cursor
	c.otherLanes = c.otherLanes[:0]
	if ln != q.merger.onlyLane {
		yielded := q.merger.yieldToCursor(ln, &c.otherLanes)
		if !yielded {
			return false
		}
	}
	c.run = h
	c.lane = ln
	c.entries = ln.reader.Queue
	c.topics = ln.topics.byNumber
	c.signal = l.receiver.SignalCheck()
	c.isRing = ln.reader.Ring != nil
	c.contended = c.isRing || len(c.otherLanes) > 0
	c.sequence = header.Sequence
	c.lastEntry = ln.front.Entry
	c.firstIndex = ln.front.Entry.Index() + 1
	c.nextIndex = c.firstIndex
	c.maxUnits = min((l.maxPayloadBytes-l.heldPayloadBytes)/h.stride, uint64(q.config.MaxHeld-q.holdings.count))
	return true
}

// closeRun closes the open run, if there is one, and adds its samples to the queue's counts. Call
// it before anything that looks at those counts, the merger or the lanes.
func (q *Queue) closeRun() {
	if q.Cursor.Open() {
		q.closeOpenRun()
	}
}

// closeOpenRun is apart from closeRun so that the test can be inlined.
func (q *Queue) closeOpenRun() {
	c := &q.Cursor
	q.received += c.taken()
	q.holdings.add(c.run)
	c.run = nil
	c.nextIndex, c.firstIndex = 0, 0
}
