package fanout

import (
	"cmp"
	"hash/maphash"
	"strings"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/prefetch"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Label is what a sample says of itself, where that differs from what its link says.
type Label struct {
	Key, Encoding       string
	HasEncoding, Delete bool
}

func (l *Label) envelope() link.Envelope {
	return link.Envelope{Key: l.Key, Encoding: l.Encoding, HasEncoding: l.HasEncoding, Delete: l.Delete}
}

func (l *Label) onlyKey() bool { return !l.HasEncoding && !l.Delete }

// Topic is a label that has been checked, and its number in entries.
type Topic struct {
	route  *Route // of its last sample, which may be out of date
	number uint32
	next   uint32 // in a large keyTable, the slot that was looked up after its own
	key    string // the label's, or else the publisher's
	label  *Label // of one that NeedsEnvelope
}

// Dictionary numbers a publisher's topics. It writes each label to the pool once, where
// it stays, so that a sample carries only the number. Once it is full, the samples of
// further topics carry their labels in envelopes.
type Dictionary struct {
	// Own is the topic of a sample with no label.
	Own     *Topic
	byKey   keyTable // those with only a key
	byLabel map[Label]*Topic

	chunks      *slab.Pool
	first, last slab.Buffer
	next, end   uint32 // the cells that are left in the last
}

// newDictionary must make the first loan from the arena of its chunks, which cannot fail.
// With no chunks, every label needs an envelope.
func newDictionary(chunks *slab.Pool, key string) Dictionary {
	d := Dictionary{Own: &Topic{key: key}, byKey: newKeyTable(), byLabel: map[Label]*Topic{}, chunks: chunks}
	if chunks != nil {
		l, _ := chunks.Loan(link.ChunkBytes)
		d.first = l.Share()
		d.last, d.next, d.end = d.first, link.DirectoryCells, link.ChunkCells
	}
	return d
}

// addChunk reports false if there is no room for another.
func (d *Dictionary) addChunk() bool {
	if d.chunks == nil {
		return false
	}
	l, err := d.chunks.Loan(link.ChunkBytes)
	if err != nil {
		return false
	}
	d.last, d.next, d.end = l.Share(), d.end, min(d.end+link.ChunkCells, link.TopicInEnvelope)
	link.SetChunkOffset(d.first.Bytes(), d.next, d.last.Offset())
	return true
}

// FindKey is [Dictionary.Find] for a label that has only a key.
func (d *Dictionary) FindKey(key string) *Topic { return d.byKey.find(key) }

// Find returns the topic that Add has kept for a label, or nil.
func (d *Dictionary) Find(label *Label) *Topic {
	switch {
	case !label.onlyKey():
		return d.byLabel[*label]
	case label.Key == "":
		return d.Own
	}
	return d.byKey.find(label.Key)
}

// Add returns a topic for a copy of a label that has been checked.
func (d *Dictionary) Add(label *Label) *Topic {
	own := Label{strings.Clone(label.Key), strings.Clone(label.Encoding), label.HasEncoding, label.Delete}
	t := &Topic{number: link.TopicInEnvelope, key: cmp.Or(own.Key, d.Own.key)}
	envelope := own.envelope()
	cells := uint32((envelope.Size() + link.Unit - 1) / link.Unit)
	if d.next+cells > d.end && !d.addChunk() {
		t.label = &own
		return t
	}
	envelope.Encode(d.last.Bytes()[d.next%link.ChunkCells*link.Unit:])
	fault.At("publish/labelled")
	t.number, d.next = d.next, d.next+cells
	if own.onlyKey() {
		return d.byKey.add(t)
	}
	d.byLabel[own] = t
	return t
}

// NeedsEnvelope reports whether the topic's label has to travel with each sample.
func (t *Topic) NeedsEnvelope() bool { return t.number == link.TopicInEnvelope }

// keyTable finds topics by key, with open addressing. With thousands of keys the time goes in
// cache misses, and a map's three would be most of what a publish costs. This takes one.
type keyTable struct {
	seed   maphash.Seed
	slots  []keySlot // a power of two of them, at most half in use
	topics int
	last   *keySlot // that was found
}

// cachedSlots is about as many as stay in the processor's cache.
const cachedSlots = 1 << 14

// keySlot is one cache line. A topic that is left behind as the table grows stays usable.
type keySlot struct {
	Topic
	shortKey [64 - unsafe.Sizeof(Topic{})]byte
}

func newKeyTable() keyTable { return keyTable{seed: maphash.MakeSeed(), slots: make([]keySlot, 2)} }

// slot returns the one that has a key, or else the empty one where it belongs.
func (k *keyTable) slot(key string) *keySlot {
	for i := maphash.String(k.seed, key); ; i++ {
		if s := &k.slots[i&uint64(len(k.slots)-1)]; s.key == key || s.key == "" {
			return s
		}
	}
}

func (k *keyTable) find(key string) *Topic {
	s := k.slot(key)
	if s.key == "" {
		return nil
	}
	if len(k.slots) > cachedSlots {
		k.anticipate(s)
	}
	return &s.Topic
}

// anticipate starts to fetch the slot that followed one the last time, since keys often come round in the same order.
func (k *keyTable) anticipate(s *keySlot) {
	prefetch.ForRead(unsafe.Pointer(&k.slots[int(s.next)&(len(k.slots)-1)]))
	if k.last != nil {
		k.last.next = uint32((uintptr(unsafe.Pointer(s)) - uintptr(unsafe.Pointer(&k.slots[0]))) / unsafe.Sizeof(*s))
	}
	k.last = s
}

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
		s.key = unsafe.String(&s.shortKey[0], copy(s.shortKey[:], t.key))
	}
	return &s.Topic
}
