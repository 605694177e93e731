package fanout

import (
	"hash/maphash"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/prefetch"
)

// keyTable finds topics by key, with open addressing. With thousands of keys the time goes in
// cache misses, and a map's three would be most of what a publish costs. This takes one.
type keyTable struct {
	seed   maphash.Seed
	slots  []keySlot // a power of two of them, at most half in use
	topics int
	last   *keySlot // the slot that was found last
}

// cachedSlots is about as many slots as stay in the processor's cache.
const cachedSlots = 1 << 14

// keySlot is one cache line, with room for the bytes of a short key. A topic that is left behind as the table grows stays usable.
type keySlot struct {
	Topic
	shortKey [64 - unsafe.Sizeof(Topic{})]byte
}

func newKeyTable() keyTable { return keyTable{seed: maphash.MakeSeed(), slots: make([]keySlot, 2)} }

// slot returns the slot that has a key, or else the empty one where it belongs.
func (k *keyTable) slot(key string) *keySlot {
	for i := maphash.String(k.seed, key); ; i++ {
		if s := &k.slots[i&uint64(len(k.slots)-1)]; s.key == key || s.key == "" {
			return s
		}
	}
}

// find returns the topic with a key, or nil.
func (k *keyTable) find(key string) *Topic {
	s := k.slot(key)
	if s.key == "" {
		return nil
	}
	if len(k.slots) > cachedSlots {
		k.prefetchNext(s)
	}
	return &s.Topic
}

// prefetchNext starts to fetch the slot that followed one the last time, since keys often come round in the same order.
func (k *keyTable) prefetchNext(s *keySlot) {
	prefetch.ForRead(unsafe.Pointer(&k.slots[int(s.nextSlot)&(len(k.slots)-1)]))
	if k.last != nil {
		k.last.nextSlot = uint32((uintptr(unsafe.Pointer(s)) - uintptr(unsafe.Pointer(&k.slots[0]))) / unsafe.Sizeof(*s))
	}
	k.last = s
}

// add returns the table's own copy of a new topic.
func (k *keyTable) add(t *Topic) *Topic {
	k.topics++
	if old := k.slots; 2*k.topics > len(old) {
		k.slots = make([]keySlot, 2*len(old))
		for i := range old {
			if old[i].key != "" {
				k.place(&old[i].Topic)
			}
		}
	}
	return k.place(t)
}

func (k *keyTable) place(t *Topic) *Topic {
	s := k.slot(t.key)
	s.Topic = *t
	if len(t.key) <= len(s.shortKey) {
		copy(s.shortKey[:], t.key)
		s.key = unsafe.String(&s.shortKey[0], len(t.key))
	}
	return &s.Topic
}
