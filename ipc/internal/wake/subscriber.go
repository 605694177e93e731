package wake

import (
	"structs"
	"sync/atomic"
	"unsafe"
)

// subscriberRecord is what a subscriber shares with publishers outside any link. It is allocated
// in the control block's file when a subscriber first needs it.
type subscriberRecord struct {
	_ structs.HostLayout
	// accepting is the subscriber's ID for as long as it accepts links, and otherwise zero. Writer: the owner.
	accepting atomic.Uint64

	// The rest is a Ring's [MissCounter]. The owner starts it, and publishers write by compare-and-swap.

	// These are tagged counts of samples, and of publishers that have called End or Close. Their tag is the subscriber's ID.
	missed, ended, closed atomic.Uint64
	// gone has a bit for each of those publishers, by its source. It is set before they are counted.
	gone atomic.Uint64
	// queuedBytes is a tagged count of what has been queued since the session last ran. The tag is its heartbeats.
	queuedBytes atomic.Uint64
}

func (c *Control) subscriber(waiter uint16) *subscriberRecord {
	return &c.shared.subscribers[waiter%MaxWaiters]
}

// AddSubscriber sets up the record of a subscriber that accepts links, and returns its miss counter.
// Only the owner calls it, before it declares the subscriber.
func (c *Control) AddSubscriber(waiter uint16, id uint64) (MissCounter, error) {
	const size = unsafe.Sizeof(subscriberRecord{})
	if err := allocate(c.file, unsafe.Offsetof(layout{}.subscribers)+uintptr(waiter)*size, size); err != nil {
		return MissCounter{}, err
	}
	record := c.subscriber(waiter)
	for _, count := range []*atomic.Uint64{&record.missed, &record.ended, &record.closed} {
		count.Store(id << tagShift)
	}
	record.gone.Store(0)
	record.queuedBytes.Store(0)
	c.SetAccepting(waiter, id)
	return c.MissCounter(waiter, id), nil
}

// SetAccepting says which subscriber with that waiter accepts links, or with zero that none does.
// The owner clears it, and then accepts for the last time. It pairs with the load in [Control.Accepts].
func (c *Control) SetAccepting(waiter uint16, id uint64) { c.subscriber(waiter).accepting.Swap(id) }

// Accepts reports whether a subscriber still accepts links. A publisher sends a link, and then asks.
// If the answer is yes, the subscriber will find that link, however soon it leaves.
func (c *Control) Accepts(waiter uint16, id uint64) bool {
	return c.subscriber(waiter).accepting.Load() == id
}
