package wake

import (
	"sync/atomic"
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

// MissCounter is where publishers that have no link to a Ring count what it has missed.
// It is valid for as long as its control block is mapped.
type MissCounter struct {
	shared     *subscriberRecord
	subscriber uint64
}

// MissCounter returns the counter of a subscriber, given its waiter's index and its ID.
func (c *Control) MissCounter(waiter uint16, subscriber uint64) MissCounter {
	return MissCounter{c.subscriber(waiter), subscriber}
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
