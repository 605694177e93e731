package fanout

import (
	"math/bits"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/pool"
)

// Returned buffers are harvested once the samples sent weigh this much, each
// commit counting as at least minWeight. Small samples thus share the cache misses
// of a harvest that is still short, and large ones cycle through a few buffers.
const (
	harvestWeight = 32 << 10
	minWeight     = 1024
	// A FIFO that still owes minBacklog small samples after a harvest is being
	// streamed to. Then only the rate matters, and harvests go by bytes alone.
	minBacklog = 8
	// minBuffers covers one sample being written, one being read, and one whose
	// return is on its way.
	minBuffers = 3
	// maxUnharvested bounds the samples sent between harvests.
	maxUnharvested = harvestWeight/pool.Align + link.MaxBatch
)

// ledger is the set of buffers that a link has been given and not given back.
type ledger struct {
	owes  []uint64        // a bit for each ID
	pins  map[pool.ID]int // jobs that a member has concluded and still reads
	bytes int             // of both
	// envelopeBytes counts a batch's envelope once for each of its samples.
	envelopeBytes int
	// Samples in all, from which a member's load follows. Send does not count them.
	given, settled int
}

func row(first link.Token, count int) (word int, mask uint64) {
	return int(first / 64), ^uint64(0) >> (uint(64-count) % 64) << (first % 64)
}

func (l *ledger) hasAll(word int, mask uint64) bool {
	return word < len(l.owes) && mask&^l.owes[word] == 0
}

// charge gives a link references of its own, or else the caller's.
func (f *Fanout) charge(l *Link, b pool.Buffers, callers bool) {
	if !callers {
		b.Retain()
	}
	word, mask := row(b.ID(), b.Count())
	for word >= len(l.owes) {
		l.owes = append(l.owes, 0)
	}
	l.owes[word] |= mask
	f.account(l, b.Footprint()*b.Count())
}

func (f *Fanout) account(l *Link, bytes int) {
	if l.bytes += bytes; l.patience >= 0 {
		f.bounded += bytes
	}
}

// owed returns the buffers for some tokens, or none unless the link owes them all.
func (f *Fanout) owed(l *Link, first link.Token, count int) pool.Buffers {
	if !l.hasAll(row(first, count)) {
		return pool.Buffers{}
	}
	return f.payloads.Buffers(first, count) // which checks count
}

// settle takes buffers back from a link.
func (f *Fanout) settle(l *Link, first link.Token, count int) {
	word, mask := row(first, count)
	b := f.payloads.Buffers(first, count)
	if b.Count() == 0 || !l.hasAll(word, mask) {
		f.cutOff(l)
		return
	}
	l.owes[word] &^= mask
	l.settled += count
	f.account(l, -b.Footprint()*count)
	for i := 0; i < count && l.envelopeBytes != 0; i++ {
		if e := f.note(first + link.Token(i)).Envelope; e.Count() != 0 {
			l.envelopeBytes -= e.Footprint()
		}
	}
	f.Release(b)
}

func (f *Fanout) settleAll(l *Link) {
	for i, word := range l.owes {
		for ; word != 0; word &= word - 1 {
			f.settle(l, link.Token(i*64+bits.TrailingZeros64(word)), 1)
		}
	}
	for id, pins := range l.pins {
		for range pins {
			f.unpin(l, id)
		}
	}
}

// sent follows every commit, when the subscriber is busy and the cache misses
// of a harvest delay nobody.
func (f *Fanout) sent(footprint, count int) {
	f.lastWeight = footprint * count
	if !f.streaming {
		f.lastWeight = max(f.lastWeight, minWeight)
	}
	if f.unharvested += f.lastWeight; f.unharvested >= harvestWeight {
		f.harvest()
	}
}

func (f *Fanout) harvest() {
	f.unharvested, f.streaming = 0, false
	for _, l := range f.links {
		if l.bytes != 0 {
			f.harvestLink(l)
			f.streaming = f.streaming || l.kind == link.FIFO && l.bytes >= minBacklog*pool.Align
		}
	}
}

func (f *Fanout) harvestLink(l *Link) {
	for _, ln := range l.lanes {
		for !l.cut {
			entry, n := ln.out.Returns.Front()
			if n <= 0 {
				break
			}
			r := *entry // the subscriber can change the original at any time
			if r.Kind() != link.Released {
				ln.out.Returns.TakeQuietly(1)
				f.conclude(l, r)
				continue
			}
			// Neighbours are settled together.
			first, count := r.First, int(r.Count)
			for {
				ln.out.Returns.TakeQuietly(1)
				if fault.Enabled {
					fault.At("loan/return-taken")
				}
				next := first + link.Token(count)
				if entry, n = ln.out.Returns.Front(); n <= 0 || entry.First != next || next/64 != first/64 || count == 0 || entry.Kind() != link.Released {
					break
				}
				count += max(int(entry.Count), 1)
			}
			f.settle(l, first, count)
		}
	}
}
