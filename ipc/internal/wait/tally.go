package wait

import (
	"errors"
	"os"
	"structs"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/shm"
)

// tally is what publishers count for a Ring outside any link. Each word has a count in its low
// 48 bits, and above them a tag that says what the count belongs to. Publishers add by compare-and-swap.
type tally struct {
	_ structs.HostLayout
	// missed is samples. The owner stores the subscriber's ID as the tag, before it declares that.
	missed atomic.Uint64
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

func tallyOffset(slot int) int64 {
	return int64(shm.HeaderSize + unsafe.Offsetof(board{}.tallies) + uintptr(slot)*unsafe.Sizeof(tally{}))
}

// freeTallies keeps them from taking space before they are used. If it fails, they only do.
func (b *Board) freeTallies() {
	_ = unix.Fallocate(int(b.File().Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, tallyOffset(0), tallyOffset(2*Slots))
}

// OpenTally is for the owner, and starts a count. It allocates first, since on a full file system a write would fault.
func (b *Board) OpenTally(slot uint16, subscriber uint64) (Tally, error) {
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		err = unix.Fallocate(int(b.File().Fd()), 0, tallyOffset(int(slot)), int64(unsafe.Sizeof(tally{})))
	}
	if err != nil {
		return Tally{}, os.NewSyscallError("fallocate", err)
	}
	t := b.Tally(slot, subscriber)
	t.shared.missed.Store(subscriber << tagShift)
	t.shared.waiting.Store(0)
	return t, nil
}

// Miss counts a sample, unless the slot has passed to another subscriber.
func (t Tally) Miss() {
	for {
		word := t.shared.missed.Load()
		if word&^maxCount != t.subscriber<<tagShift || t.shared.missed.CompareAndSwap(word, word+1) {
			return
		}
	}
}

// Missed returns how many samples have been counted.
func (t Tally) Missed() uint64 { return t.shared.missed.Load() & maxCount }

func waitingAt(word uint64, pulse uint32) int {
	if word&^maxCount != uint64(pulse)<<tagShift {
		return 0
	}
	return int(word & maxCount)
}

// Waiting returns the bytes that have been added at a pulse.
func (t Tally) Waiting(pulse uint32) int { return waitingAt(t.shared.waiting.Load(), pulse) }

// AddWaiting adds bytes at a pulse, or takes some back.
func (t Tally) AddWaiting(pulse uint32, bytes int) {
	for {
		word := t.shared.waiting.Load()
		sum := min(max(waitingAt(word, pulse)+bytes, 0), maxCount)
		if t.shared.waiting.CompareAndSwap(word, uint64(pulse)<<tagShift|uint64(sum)) {
			return
		}
	}
}
