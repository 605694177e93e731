package wake

import (
	"structs"
	"sync/atomic"
	"unsafe"
)

// tally is what publishers count for a Ring outside any link. Each word has a count in its low
// 48 bits, and above them a tag that says what the count belongs to. Publishers add by compare-and-swap.
type tally struct {
	_ structs.HostLayout
	// These are samples, and publishers that have called End or Close. The owner stores the
	// subscriber's ID as their tag, before it declares that.
	missed, ended, closed atomic.Uint64
	// gone has a bit for each of those publishers, by its source. It has no tag, and is set before they are counted.
	gone atomic.Uint64
	// waiting is bytes that have been queued since the session last ran. The tag is its pulse.
	waiting atomic.Uint64
}

const (
	tagShift = 48
	maxCount = 1<<tagShift - 1
)

// Tally is one Ring's, and is valid for as long as its board.
type Tally struct {
	shared     *tally
	subscriber uint64
}

// Tally returns that of the subscriber with an ID and a slot.
func (b *Board) Tally(slot uint16, subscriber uint64) Tally {
	return Tally{&b.shared.tallies[slot%Slots], subscriber}
}

// OpenTally is for the owner, and starts a count.
func (b *Board) OpenTally(slot uint16, subscriber uint64) (Tally, error) {
	const size = unsafe.Sizeof(tally{})
	if err := allocate(b.file, unsafe.Offsetof(board{}.tallies)+uintptr(slot)*size, size); err != nil {
		return Tally{}, err
	}
	t := b.Tally(slot, subscriber)
	for _, word := range []*atomic.Uint64{&t.shared.missed, &t.shared.ended, &t.shared.closed} {
		word.Store(subscriber << tagShift)
	}
	t.shared.gone.Store(0)
	t.shared.waiting.Store(0)
	return t, nil
}

// add does nothing once the slot has passed to another subscriber.
func (t Tally) add(to *atomic.Uint64, n int) {
	for {
		word := to.Load()
		if word&^maxCount != t.subscriber<<tagShift || to.CompareAndSwap(word, word&^maxCount|(word+uint64(n))&maxCount) {
			return
		}
	}
}

// Miss counts samples, or with a negative number takes back some that have been sent after all.
func (t Tally) Miss(n int) { t.add(&t.shared.missed, n) }

// End counts a publisher that has gone, by End or else by Close.
func (t Tally) End(source uint64, ended bool) {
	t.shared.gone.Or(1 << (source % 64))
	if ended {
		t.add(&t.shared.ended, 1)
	} else {
		t.add(&t.shared.closed, 1)
	}
}

// MayHaveEnded is true for each publisher that has been counted, and for others with the same six bits.
func (t Tally) MayHaveEnded(source uint64) bool { return t.shared.gone.Load()&(1<<(source%64)) != 0 }

// Ends returns how many publishers have been counted.
func (t Tally) Ends() (ended, closed uint64) {
	return t.shared.ended.Load() & maxCount, t.shared.closed.Load() & maxCount
}

// Missed returns how many samples have been counted.
func (t Tally) Missed() uint64 { return t.shared.missed.Load() & maxCount }

func countAt(word uint64, pulse uint32) int {
	if word&^maxCount != uint64(pulse)<<tagShift {
		return 0
	}
	return int(word & maxCount)
}

// Waiting returns the bytes that have been added at a pulse.
func (t Tally) Waiting(pulse uint32) int { return countAt(t.shared.waiting.Load(), pulse) }

// AddWaiting adds bytes at a pulse, or takes some back.
func (t Tally) AddWaiting(pulse uint32, bytes int) {
	for {
		word := t.shared.waiting.Load()
		sum := min(max(countAt(word, pulse)+bytes, 0), maxCount)
		if t.shared.waiting.CompareAndSwap(word, uint64(pulse)<<tagShift|uint64(sum)) {
			return
		}
	}
}
