package fanout

import (
	"math/bits"

	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/alias"
)

// store is a publisher's shared memory, and what it knows of the samples in it.
type store struct {
	memory

	noted   bitmap      // the payloads that have a sample
	samples [][]*sample // by block and unit; records are reused
	debts   []*Debt     // of the flushes under way
}

// sample is all that it takes to send a payload again. It is kept only for one that has
// an envelope, waits for room, is history or is a group's, and lasts as long as the buffer.
type sample struct {
	buffer   slab.Buffer
	envelope slab.Buffer
	topic    *Topic
	priority int
	sequence uint64
	time     int64
	jobs     []job
}

// job is a sample as one group has had it. It outlives the group, so that history
// gives nothing to a restarted one again.
type job struct {
	group  string
	deaths int // of members that held it, and forfeits
}

func (s *sample) jobOf(group string) *job {
	for i := range s.jobs {
		if s.jobs[i].group == group {
			return &s.jobs[i]
		}
	}
	return nil
}

// give records that a group has had the sample, whatever it makes of it.
func (s *sample) give(group string) *job {
	if j := s.jobOf(group); j != nil {
		return j
	}
	s.jobs = append(s.jobs, job{group: group})
	return &s.jobs[len(s.jobs)-1]
}

func (s *sample) envelopeBytes() int {
	if !s.envelope.Valid() {
		return 0
	}
	return s.envelope.Footprint()
}

func (s *sample) set() slab.Set { return s.buffer.ID().Set() }

// share ends a loan, and under SAMEPAGE_CHECK the mapping that its user was given.
func share(l slab.Loan) slab.Buffer {
	if alias.Enabled {
		alias.EndAt(l.Relocation())
	}
	return l.Share()
}

// note keeps a copy of a sample, with a reference to its envelope.
func (s *store) note(about *sample) *sample {
	id := about.buffer.ID()
	record := *s.recordOf(id)
	record.buffer, record.envelope, record.topic, record.jobs = about.buffer, about.envelope, about.topic, record.jobs[:0]
	record.priority, record.sequence, record.time = about.priority, about.sequence, about.time
	s.noted.add(id.Set())
	if about.envelope.Valid() {
		about.envelope.Retain()
	}
	return record
}

func (s *store) recordOf(id slab.ID) **sample {
	for int(id.Block()) >= len(s.samples) {
		s.samples = append(s.samples, nil)
	}
	records := &s.samples[id.Block()]
	if int(id.Unit()) >= len(*records) {
		more := make([]sample, 1<<bits.Len32(id.Unit())-len(*records))
		for i := range more {
			*records = append(*records, &more[i])
		}
	}
	return &(*records)[id.Unit()]
}

// move gives a sample that has one reference another buffer, in place of its own.
func (s *store) move(record *sample, to slab.Buffer) {
	from := record.set()
	vacant := s.recordOf(to.ID())
	*s.recordOf(from.First()), *vacant = *vacant, record
	s.noted.remove(from)
	s.release(from)
	record.buffer = to
	s.noted.add(record.set())
}

// sample returns what has been noted for a payload, or nil.
func (s *store) sample(id slab.ID) *sample {
	if !s.noted.hasAll(id.Set()) {
		return nil
	}
	return s.samples[id.Block()][id.Unit()]
}

// release drops a reference to each of some payloads.
func (s *store) release(payloads slab.Set) {
	freed := s.payloads.Release(payloads)
	for id := range s.noted.within(freed).All() {
		if envelope := s.samples[id.Block()][id.Unit()].envelope; envelope.Valid() {
			envelope.Release()
		}
	}
	s.noted.remove(freed)
	for _, debt := range s.debts {
		debt.samples.remove(freed) // before the buffers hold later ones
	}
}

// envelopeBytes counts a batch's envelope once for each of some payloads.
func (s *store) envelopeBytes(payloads slab.Set) (bytes int) {
	for id := range s.noted.within(payloads).All() {
		bytes += s.sample(id).envelopeBytes()
	}
	return bytes
}
