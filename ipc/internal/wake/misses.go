package wake

import (
	"structs"
	"sync/atomic"
	"unsafe"
)

// A tagged count is a word with a count in its low 48 bits, and above them a tag that says what
// the count belongs to. A count under another tag is out of date.
const (
	tagShift = 48
	maxCount = 1<<tagShift - 1
)

// countIfTagged returns a word's count if it has the tag, and otherwise zero.
func countIfTagged(word uint64, tag uint32) int {
	if word&^maxCount != uint64(tag)<<tagShift {
		return 0
	}
	return int(word & maxCount)
}

// missWords is a [MissCounter] as it lies in the control block. Publishers write by compare-and-swap.
type missWords struct {
	_ structs.HostLayout
	// These are tagged counts of samples, and of publishers that have called End or Close. The
	// owner stores the subscriber's ID as their tag, before it declares the subscriber.
	missed, ended, closed atomic.Uint64
	// gone has a bit for each of those publishers, by its source. It is set before they are counted.
	gone atomic.Uint64
	// queuedBytes is a tagged count of what has been queued since the session last ran. The tag is its heartbeats.
	queuedBytes atomic.Uint64
}

// MissCounter is where publishers that have no link to a Ring count what it has missed.
// It is valid for as long as its control block is mapped.
type MissCounter struct {
	shared     *missWords
	subscriber uint64
}

// MissCounter returns the counter of a subscriber, given its waiter's index and its ID.
func (c *Control) MissCounter(waiter uint16, subscriber uint64) MissCounter {
	return MissCounter{&c.shared.misses[waiter%MaxWaiters], subscriber}
}

// OpenMissCounter starts a subscriber's counter at zero. Only the owner calls it.
func (c *Control) OpenMissCounter(waiter uint16, subscriber uint64) (MissCounter, error) {
	const size = unsafe.Sizeof(missWords{})
	if err := allocate(c.file, unsafe.Offsetof(layout{}.misses)+uintptr(waiter)*size, size); err != nil {
		return MissCounter{}, err
	}
	m := c.MissCounter(waiter, subscriber)
	for _, word := range []*atomic.Uint64{&m.shared.missed, &m.shared.ended, &m.shared.closed} {
		word.Store(subscriber << tagShift)
	}
	m.shared.gone.Store(0)
	m.shared.queuedBytes.Store(0)
	return m, nil
}

// add adds to a tagged count, unless the counter has passed to another subscriber.
func (m MissCounter) add(count *atomic.Uint64, n int) {
	for {
		word := count.Load()
		tag := word &^ maxCount
		if tag != m.subscriber<<tagShift {
			return
		}
		if count.CompareAndSwap(word, tag|(word+uint64(n))&maxCount) {
			return
		}
	}
}

// AddMissed counts samples, or with a negative number takes back some that have been sent after all.
func (m MissCounter) AddMissed(n int) { m.add(&m.shared.missed, n) }

// Missed returns how many samples have been counted.
func (m MissCounter) Missed() uint64 { return m.shared.missed.Load() & maxCount }

// AddEnd counts a publisher that has gone, by End or else by Close.
func (m MissCounter) AddEnd(source uint64, ended bool) {
	m.shared.gone.Or(1 << (source % 64))
	if ended {
		m.add(&m.shared.ended, 1)
	} else {
		m.add(&m.shared.closed, 1)
	}
}

// Ends returns how many publishers have been counted.
func (m MissCounter) Ends() (ended, closed uint64) {
	return m.shared.ended.Load() & maxCount, m.shared.closed.Load() & maxCount
}

// MayHaveEnded is true for each publisher that has been counted, and for others with the same low six bits.
func (m MissCounter) MayHaveEnded(source uint64) bool {
	return m.shared.gone.Load()&(1<<(source%64)) != 0
}

// QueuedBytes returns the memory that links have been found to keep alive for the Ring, since
// its session's count of heartbeats was last different.
func (m MissCounter) QueuedBytes(heartbeats uint32) int {
	return countIfTagged(m.shared.queuedBytes.Load(), heartbeats)
}

// AddQueuedBytes adds to [MissCounter.QueuedBytes], or with a negative number takes some back.
func (m MissCounter) AddQueuedBytes(heartbeats uint32, bytes int) {
	for {
		word := m.shared.queuedBytes.Load()
		sum := min(max(countIfTagged(word, heartbeats)+bytes, 0), maxCount)
		if m.shared.queuedBytes.CompareAndSwap(word, uint64(heartbeats)<<tagShift|uint64(sum)) {
			return
		}
	}
}
