package fanout

import (
	"cmp"
	"strings"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Label is the key, encoding and kind that a publish names. What it leaves out, subscribers take from the link.
type Label struct {
	Key, Encoding       string
	HasEncoding, Delete bool
}

func (l *Label) envelope() link.Envelope {
	return link.Envelope{Key: l.Key, Encoding: l.Encoding, HasEncoding: l.HasEncoding, Delete: l.Delete}
}

func (l *Label) onlyKey() bool { return !l.HasEncoding && !l.Delete }

// Topic is a label that has been checked, with the number that stands for it in entries.
type Topic struct {
	route    *Route // of its last sample, which may be out of date
	number   uint32
	nextSlot uint32 // in a large keyTable, the slot that was looked up after its own
	key      string // the label's, or else the publisher's
	label    *Label // only if the topic NeedsEnvelope
}

// Dictionary numbers a publisher's topics. It writes each label to the pool once, where
// it stays, so that a sample carries only the number. Once it is full, the samples of
// further topics carry their labels in envelopes.
type Dictionary struct {
	// Default is the topic of a sample with no label.
	Default *Topic
	byKey   keyTable         // the topics with only a key
	byLabel map[Label]*Topic // the others

	// Labels are written to chunks of 64-byte cells, and a topic's number is its first cell.
	chunks    *slab.Pool
	first     slab.Buffer // it begins with the directory of the chunks
	last      slab.Buffer
	next, end uint32 // the cells that are left in the last chunk
}

// newDictionary returns an empty dictionary. Nothing may have been lent from the arena of its chunks, so that
// the first chunk lies at the arena's start, and its loan cannot fail. With no chunks, every label needs an envelope.
func newDictionary(chunks *slab.Pool, key string) Dictionary {
	d := Dictionary{
		Default: &Topic{key: key},
		byKey:   newKeyTable(),
		byLabel: map[Label]*Topic{},
		chunks:  chunks,
	}
	if chunks != nil {
		l, _ := chunks.Loan(link.ChunkBytes)
		d.first = l.Share()
		d.last = d.first
		d.next, d.end = link.DirectoryCells, link.ChunkCells
	}
	return d
}

// addChunk goes on to a new chunk, and reports false if there is no room for one.
func (d *Dictionary) addChunk() bool {
	if d.chunks == nil {
		return false
	}
	l, err := d.chunks.Loan(link.ChunkBytes)
	if err != nil {
		return false
	}
	d.last = l.Share()
	d.next, d.end = d.end, min(d.end+link.ChunkCells, link.TopicInEnvelope)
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
		return d.Default
	}
	return d.byKey.find(label.Key)
}

// Add returns a new topic for a copy of a label that has been checked. If the dictionary is full,
// the topic needs an envelope and is not kept.
func (d *Dictionary) Add(label *Label) *Topic {
	own := Label{strings.Clone(label.Key), strings.Clone(label.Encoding), label.HasEncoding, label.Delete}
	t := &Topic{number: link.TopicInEnvelope, key: cmp.Or(own.Key, d.Default.key)}
	envelope := own.envelope()
	cells := uint32((envelope.Size() + link.Unit - 1) / link.Unit)
	if d.next+cells > d.end {
		if added := d.addChunk(); !added {
			t.label = &own
			return t
		}
	}
	envelope.Encode(d.last.Bytes()[d.next%link.ChunkCells*link.Unit:])
	fault.At("publish/labelled")
	t.number = d.next
	d.next += cells
	if own.onlyKey() {
		return d.byKey.add(t)
	}
	d.byLabel[own] = t
	return t
}

// NeedsEnvelope reports whether the topic's label has to travel with each sample.
func (t *Topic) NeedsEnvelope() bool { return t.number == link.TopicInEnvelope }
