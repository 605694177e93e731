package fanin

import (
	"math/bits"
	"slices"

	"github.com/samepage-ipc/samepage/fifo"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/release"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Cursor takes further samples from the run that [Queue.Take] last took from. That has made
// every check that the run's samples have in common, and they enter the queue's counts only
// when it closes. The methods are steps that a caller can inline.
type Cursor struct {
	queue    fifo.Taker[link.Entry]
	held     *Held      // nil while no run is open
	next     uint64     // the index in the run of the next sample
	last     link.Entry // that was taken
	maxUnits uint64     // that held may have; each sample has at least one, so this bounds their number too
	sequence uint64     // of the run's first sample
	topics   []*Topic
	listener link.SignalCheck
	// wary is for a ring, or a lane with rivals: other lanes that could bring an earlier
	// sample without raising a flag.
	wary, isRing bool
	rivals       []fifo.Taker[link.Entry]

	lane    *Lane
	counted uint64 // the index up to which the queue counts samples as received
}

// Open reports whether there is a run.
func (c *Cursor) Open() bool { return c.held != nil }

// Front returns what lies at the head of the run's lane, and how far its stamp is ahead:
// at zero it is an entry, and below zero the lane is empty.
func (c *Cursor) Front() (_ link.Entry, ahead int64) {
	entry, ahead := c.queue.At(c.queue.Position())
	return *entry, ahead
}

// IndexDoubt is zero if an entry continues the run.
func (c *Cursor) IndexDoubt(e link.Entry) uint64 { return e.Index() ^ c.next }

// Topic returns the topic that an entry probably has, and a word that is zero if it does.
func (c *Cursor) Topic(e link.Entry) (_ *Topic, doubt uint64) { return recent(c.topics, e.Topic()) }

// Doubt is zero unless the publisher has asked for a flag. Asking before a take or a return, and
// not after, only widens a race that the publisher's timer covers.
func (c *Cursor) Doubt() uint64 { return c.listener.SlowBits() }

// Fits reports whether the holding limit allows an entry.
func (c *Cursor) Fits(e link.Entry) bool { return c.held.units+e.Units() <= c.maxUnits }

// Wary reports whether Claim is needed, in place of Skip.
func (c *Cursor) Wary() bool { return c.wary }

// Skip removes the oldest entry from the lane.
func (c *Cursor) Skip() { c.queue.Skip(1) }

// Claim removes the n oldest entries from the cursor's lane, which the caller has seen, unless
// a ring has evicted any or another lane may have something earlier.
func (q *Queue) Claim(n int) bool {
	c := &q.Cursor
	for _, rival := range c.rivals {
		if _, ahead := rival.At(rival.Position()); ahead >= 0 {
			return false
		}
	}
	switch {
	case !q.waiter.UpToDate(q.Seen):
		return false
	case c.isRing:
		return c.queue.Claim(n)
	}
	c.queue.Skip(uint64(n))
	return true
}

// Hold follows Skip or Claim, and returns the sample.
func (c *Cursor) Hold(e link.Entry, topic *Topic) Sample {
	h, index := c.held, c.next
	c.next, c.last = index+1, e
	h.units += e.Units()
	release.Store64(&h.live, h.live|1<<(e%64))
	return Sample{h, h.tag(e), topic, c.sequence + index}
}

// ReleaseDoubt is zero for a handle that is live and in the open run, whose sample can be
// added to the lane's last return.
func (c *Cursor) ReleaseDoubt(h *Held, t Tag) uint64 {
	return (uint64(t)>>32 ^ uint64(h.generation)) | t.bit()&(^h.live|c.lane.in.UnmergeableUnits(h.block))
}

// Has reports whether a record is the open run's.
func (c *Cursor) Has(h *Held) bool { return h == c.held }

// Release ends a handle about which there is no doubt.
func (c *Cursor) Release(h *Held, t Tag) {
	h.forget(t)
	c.lane.in.MergeRelease(t.bit())
}

// TakeRest fills the start of into with further samples of the open run, and returns their number.
func (q *Queue) TakeRest(into []Sample) (n int) {
	c := &q.Cursor
	if !c.Open() {
		return 0
	}
	h, position, units := c.held, c.queue.Position(), c.held.units
	sample, live := Sample{h, h.tag(0), noTopic[0], c.sequence + c.next}, h.live
	for into = into[:min(len(into), link.MaxRun)]; n < len(into); n++ {
		entry, ahead := c.queue.At(position + uint64(n))
		e := *entry
		if e.Topic() != sample.Topic.number {
			var doubt uint64
			if sample.Topic, doubt = c.Topic(e); doubt != 0 {
				break
			}
		}
		if uint64(ahead)|(e.Index()^(c.next+uint64(n))) != 0 || units+e.Units() > c.maxUnits {
			break
		}
		into[n] = Sample{h, sample.Tag | Tag(uint32(e)), sample.Topic, sample.Sequence + uint64(n)}
		live, units = live|1<<(e%64), units+e.Units()
	}
	if n == 0 || !q.Claim(n) {
		clear(into[:n])
		return 0
	}
	if fault.Enabled {
		fault.At("take/rest")
	}
	c.next, h.units = c.next+uint64(n), units
	release.Store64(&h.live, live)
	q.signal(c.lane.link)
	return n
}

// openRun lets the cursor go on from a lane's head, which has just been taken as h, if
// the samples after it can need no check of their own. It reports whether they can.
func (q *Queue) openRun(ln *Lane, h *Held) bool {
	l, header, next := ln.link, &ln.head.Run, ln.head.Entry.Index()+1
	if runEnd(header) > uint64(len(l.pool)) || h.stride == 0 || h.stride > link.MaxEntrySize || header.Size|h.envelopeBytes != 0 || l.heldPayload >= l.maxPayload {
		return false
	}
	c := &q.Cursor
	c.rivals = c.rivals[:0]
	if ln != q.solo && !q.setAside(ln) {
		return false
	}
	c.next, c.counted, c.wary = next, next, ln.in.Ring != nil || len(c.rivals) > 0
	c.maxUnits, c.sequence = min((l.maxPayload-l.heldPayload)/h.stride, uint64(q.config.MaxHeld-q.held)), header.Sequence
	c.last = ln.head.Entry
	c.held, c.lane, c.queue, c.isRing, c.topics, c.listener = h, ln, ln.in.Queue, ln.in.Ring != nil, ln.topics.byNumber, l.receiver.SignalCheck()
	return true
}

// setAside takes one of several lanes out of its level and finds its rivals, if its run may go on.
// It may not beside another lane of a ring that has samples, since the ring's bound covers both.
func (q *Queue) setAside(ln *Lane) bool {
	c, l := &q.Cursor, ln.link
	if l.finished || q.draining || q.config.Kind != link.FIFO && (len(ln.level.heap) > 1 || q.config.Kind != link.Ring) {
		return false
	}
	if slices.ContainsFunc(q.watched, q.mayReplaceHeads) {
		return false
	}
	q.empty(ln)
	q.watch(l) // so that the next poll finds the lane again
	for _, other := range q.watched {
		for _, rival := range other.lanes {
			if rival != ln && rival.index < 0 && !other.retired {
				c.rivals = append(c.rivals, rival.in.Queue)
			}
		}
	}
	return true
}

// closeRun must precede anything that looks at the counts, the levels or the lanes.
func (q *Queue) closeRun() {
	if q.Cursor.held != nil {
		q.endRun()
	}
}

func (q *Queue) endRun() {
	c := &q.Cursor
	q.received += c.next - c.counted
	q.countHeld(c.held)
	c.held, c.next, c.counted = nil, 0, 0
}

// countHeld enters a run's samples in the counts of what is held.
func (q *Queue) countHeld(h *Held) {
	if h.live == 0 {
		q.recycle(h)
		return
	}
	l, n := h.lane.link, bits.OnesCount64(h.live)
	q.held += n
	l.held += n
	l.heldPayload += h.units*h.stride + h.windowBytes
	l.heldEnvelopes += uint64(n) * h.envelopeBytes
}
