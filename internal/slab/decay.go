package slab

import (
	"slices"
	"sync/atomic"
)

// decayState is what an arena needs to give idle pages back to the system. A period is the
// time between two calls of [Arena.Decay].
type decayState struct {
	// idleOnce is the spare pages that have not been taken in this period, and
	// idleTwice those that were not taken in the last period either.
	idleOnce, idleTwice extents

	// Numbers of pages that were taken at once.
	lastTake    int32
	largestTake int32 // in this period
	usualTake   int32 // the largest of the last period that had any

	freeing extents     // another goroutine is giving these back
	freed   atomic.Bool // writer: that goroutine, once it has

	kept []extent // scratch
}

// forget records that some pages are not idle.
func (d *decayState) forget(pages extent) {
	d.idleOnce.remove(pages)
	d.idleTwice.remove(pages)
}

// usualIsHuge reports whether one buffer of the usual size is more than a stream would keep.
func (d *decayState) usualIsHuge() bool { return d.usualTake > maxKept/PageSize }

// A stream that keeps up cycles through a few buffers. They stay resident, however slow it is.
const (
	keptBuffers = 4
	minKept     = 256 << 10
	maxKept     = 32 << 20 // unless one buffer is larger
)

// DecayFloor returns how many bytes [Arena.Decay] leaves resident for a stream of loans with a footprint.
func DecayFloor(footprint int) int {
	return max(min(keptBuffers*footprint, maxKept), footprint, minKept)
}

// Decay ends a period, and frees the pages that have been idle for two, other than a few buffers.
// Freeing takes a while, so another goroutine does it. The caller says how many bytes are in use for
// good. Decay reports whether a later call could free more, even if nothing else is lent.
func (a *Arena) Decay(permanent int) (more bool) {
	d := &a.decay
	a.collectFreed()
	a.unmapOld()
	lastTake := d.lastTake
	if d.largestTake > 0 {
		d.usualTake = d.largestTake
	} else if d.usualIsHuge() { // a single huge loan among small ones is no stream
		d.usualTake = lastTake
	}
	footprint := max(int(d.usualTake), 1) * PageSize
	transient := max(int(a.usedPages)*PageSize-permanent, 0)

	// Taking the buffers that a stream would use next keeps them from counting as idle.
	a.takeKept(int32(footprint/PageSize), max((DecayFloor(footprint)-transient)/footprint, 1))
	if len(d.freeing) == 0 && len(d.idleTwice) > 0 {
		a.freeInBackground(slices.Clone(d.idleTwice))
	}
	d.idleOnce, d.idleTwice = d.idleTwice[:0], d.idleOnce
	d.idleOnce = append(d.idleOnce, a.spare...)
	for _, pages := range d.kept {
		a.give(pages)
	}
	d.largestTake = 0
	d.lastTake = lastTake

	usualWillShrink := d.usualIsHuge() && lastTake < d.usualTake
	return len(d.idleOnce) > 0 || usualWillShrink || transient > DecayFloor(footprint)
}

// takeKept takes up to so many buffers of spare pages, and lists them in decay.kept.
func (a *Arena) takeKept(pagesEach int32, buffers int) {
	d := &a.decay
	d.kept = d.kept[:0]
	for range buffers {
		pages, ok := a.takeResident(pagesEach)
		if !ok {
			break
		}
		d.kept = append(d.kept, pages)
	}
}

// freeInBackground has another goroutine free some spare pages. Nobody can take them until collectFreed.
func (a *Arena) freeInBackground(idle extents) {
	for _, pages := range idle {
		a.removeSpare(pages)
	}
	a.decay.freeing = idle
	go func() {
		for _, pages := range idle {
			a.free(pages)
		}
		a.decay.freed.Store(true) // pairs with the swap in collectFreed
	}()
}

// collectFreed makes the pages of freeInBackground available again, if its goroutine has finished.
func (a *Arena) collectFreed() {
	d := &a.decay
	if len(d.freeing) == 0 {
		return
	}
	if finished := d.freed.Swap(false); !finished {
		return
	}
	for _, pages := range d.freeing {
		a.unbacked.add(pages)
	}
	d.freeing = nil
}
