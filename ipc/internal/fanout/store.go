package fanout

import (
	"cmp"
	"errors"
	"math/bits"

	"github.com/samepage-ipc/samepage/ipc/internal/alias"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/pool"
	"github.com/samepage-ipc/samepage/shm"
)

const (
	minEnvelopeBytes = 16 << 20
	maxEnvelopeBytes = 1 << 30
)

// store is a publisher's shared memory, and what it knows of the samples in it.
type store struct {
	segment    *shm.Segment
	payloads   *pool.Pool
	envelopes  *pool.Pool // after the payloads, so that they take none of the budget
	dictionary []byte

	noted   bitmap      // the payloads that have a sample
	samples [][]*sample // by block and unit; records are reused
	debts   []*Debt     // of the flushes under way
}

// sample is all that it takes to send a payload again. It is kept only for one that has
// an envelope, waits for room, is history or is a group's, and lasts as long as the buffer.
type sample struct {
	buffer   pool.Buffer
	envelope pool.Buffer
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

func (s *sample) set() pool.Set { return s.buffer.ID().Set() }

func wholePages(n int) int { return (n + pool.PageSize - 1) &^ (pool.PageSize - 1) }

func (s *store) open(config *Config) (err error) {
	size := wholePages(config.PoolBytes)
	if config.Slots > 0 {
		size = wholePages(pool.FixedSize(config.Slots, config.SlotBytes))
	}
	dictionaryAt := size + wholePages(min(max(size/4, minEnvelopeBytes), maxEnvelopeBytes))
	if s.segment, err = shm.New(link.PoolFormat, dictionaryAt+link.DictionaryBytes, shm.ReadOnly); err != nil {
		return err
	}
	mem := s.segment.Bytes()
	if config.Slots == 0 {
		s.payloads, err = pool.New(mem[:size])
	} else if s.payloads, err = pool.NewFixed(mem, config.Slots, config.SlotBytes); err == nil && !config.Untouched {
		err = s.segment.Touch(size)
	}
	if err == nil {
		s.payloads.Limit(cmp.Or(config.SlotBytes, config.PoolBytes))
		s.payloads.Owner, s.dictionary = config.Owner, mem[dictionaryAt:]
		s.envelopes, err = pool.New(mem[size:dictionaryAt])
	}
	if err != nil {
		return errors.Join(err, s.segment.Close())
	}
	return nil
}

// share ends a loan, and under SAMEPAGE_CHECK the mapping that its user was given.
func share(l pool.Loan) pool.Buffer {
	if alias.Enabled {
		alias.EndAt(l.Relocation())
	}
	return l.Share()
}

// note keeps a copy of a sample, with a reference to its envelope.
func (s *store) note(about *sample) *sample {
	id := about.buffer.ID()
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
	record := (*records)[id.Unit()]
	record.buffer, record.envelope, record.topic, record.jobs = about.buffer, about.envelope, about.topic, record.jobs[:0]
	record.priority, record.sequence, record.time = about.priority, about.sequence, about.time
	s.noted.add(id.Set())
	if about.envelope.Valid() {
		about.envelope.Retain()
	}
	return record
}

// sample returns what has been noted for a payload, or nil.
func (s *store) sample(id pool.ID) *sample {
	if !s.noted.hasAll(id.Set()) {
		return nil
	}
	return s.samples[id.Block()][id.Unit()]
}

// release drops a reference to each of some payloads.
func (s *store) release(payloads pool.Set) {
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
func (s *store) envelopeBytes(payloads pool.Set) (bytes int) {
	for id := range s.noted.within(payloads).All() {
		if envelope := s.sample(id).envelope; envelope.Valid() {
			bytes += envelope.Footprint()
		}
	}
	return bytes
}
