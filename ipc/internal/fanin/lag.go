package fanin

import "github.com/samepage-ipc/samepage/ipc/internal/link"

// Lag measures how far the subscriber is behind the publisher that it last took from. A receive
// uses it to decide whether to pause in a burst.
type Lag struct {
	lane     *Lane // that Take last took from
	cursor   *Cursor
	capacity int
}

// farBehind is more samples than the processor reads ahead.
const farBehind = 2 * link.MaxRun

// AtLeast reports whether at least n samples wait in the lane.
func (g *Lag) AtLeast(n int) bool {
	ln := g.lane
	if ln == nil || ln.link.retired {
		return false
	}
	position := ln.reader.Queue.Position() + uint64(max(n, 1))
	if _, ahead := ln.reader.Queue.At(position - 1); ahead < 0 {
		return false
	}
	ln.pushedUpTo = max(ln.pushedUpTo, position)
	return true
}

// Small reports whether the subscriber is reading a run close to where its publisher is writing.
// It seldom looks at shared memory, since it remembers how far the publisher had got.
func (g *Lag) Small() bool {
	ln := g.lane
	if ln == nil || ln.link.retired || !g.cursor.Open() {
		return false
	}
	far := min(farBehind, g.capacity/4)
	if ln.pushedUpTo >= ln.reader.Queue.Position()+uint64(far) {
		return false
	}
	// Try a longer distance first, since finding that many spares the next calls their look.
	return !g.AtLeast(min(3*far, g.capacity/2)) && !g.AtLeast(far)
}

// Count returns how many samples wait in the lane, up to farBehind. Call it only if the lag is Small.
func (g *Lag) Count() (n int) {
	entries := g.lane.reader.Queue
	for ; n < farBehind; n++ {
		if _, ahead := entries.At(entries.Position() + uint64(n)); ahead < 0 {
			break
		}
	}
	return n
}
