package fanout

import (
	"math/bits"

	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/alias"
)

// sampleStore is a publisher's memory, and the metadata of the samples in it. Every reference to
// a payload is dropped through it, so that the metadata and the envelope go with the last.
type sampleStore struct {
	memory

	hasMeta bitmap
	metas   [][]*sampleMeta // by block and unit; the records are reused
	flushes []*Flush        // those under way, which must hear of each payload that is freed
}

// share ends a loan. Under SAMEPAGE_CHECK it also ends the mapping that the user was given.
func share(l slab.Loan) slab.Buffer {
	if alias.Enabled {
		alias.EndAt(l.Relocation())
	}
	return l.Share()
}

// saveMeta keeps a copy of a sample's metadata, with a reference to its envelope, and returns that copy.
func (s *sampleStore) saveMeta(meta *sampleMeta) *sampleMeta {
	id := meta.payload.ID()
	saved := *s.slotOf(id)
	saved.payload = meta.payload
	saved.envelope = meta.envelope
	saved.topic = meta.topic
	saved.priority = meta.priority
	saved.sequence = meta.sequence
	saved.time = meta.time
	saved.groups = saved.groups[:0]
	s.hasMeta.add(id.Set())
	if meta.envelope.Valid() {
		meta.envelope.Retain()
	}
	return saved
}

// slotOf returns the place of a payload's record, and makes both if need be.
func (s *sampleStore) slotOf(id slab.ID) **sampleMeta {
	for int(id.Block()) >= len(s.metas) {
		s.metas = append(s.metas, nil)
	}
	records := &s.metas[id.Block()]
	if int(id.Unit()) >= len(*records) {
		more := make([]sampleMeta, 1<<bits.Len32(id.Unit())-len(*records))
		for i := range more {
			*records = append(*records, &more[i])
		}
	}
	return &(*records)[id.Unit()]
}

// metaOf returns what has been saved for a payload, or nil.
func (s *sampleStore) metaOf(id slab.ID) *sampleMeta {
	if !s.hasMeta.hasAll(id.Set()) {
		return nil
	}
	return s.metas[id.Block()][id.Unit()]
}

// movePayload replaces the payload of a sample with a copy. The old one must have only one reference.
func (s *sampleStore) movePayload(meta *sampleMeta, to slab.Buffer) {
	from := meta.set()
	newSlot := s.slotOf(to.ID())
	oldSlot := s.slotOf(from.First())
	*oldSlot, *newSlot = *newSlot, meta
	s.hasMeta.remove(from) // so that the release leaves the envelope alone
	s.release(from)
	meta.payload = to
	s.hasMeta.add(meta.set())
}

// release drops a reference to each of some payloads.
func (s *sampleStore) release(payloads slab.Set) {
	freed := s.payloads.Release(payloads)
	for id := range s.hasMeta.intersect(freed).All() {
		if envelope := s.metas[id.Block()][id.Unit()].envelope; envelope.Valid() {
			envelope.Release()
		}
	}
	s.hasMeta.remove(freed)
	for _, flush := range s.flushes {
		flush.awaited.remove(freed) // before the buffers hold later samples
	}
}

// envelopeBytes returns the size of some payloads' envelopes. One that a batch shares counts for each of them.
func (s *sampleStore) envelopeBytes(payloads slab.Set) (bytes int) {
	for id := range s.hasMeta.intersect(payloads).All() {
		bytes += s.metaOf(id).envelopeBytes()
	}
	return bytes
}
