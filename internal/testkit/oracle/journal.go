package oracle

import (
	"sync/atomic"
	"unsafe"

	"github.com/samepage-ipc/samepage/shm"
)

const (
	// Key is what every writer publishes and every reader subscribes to.
	Key = "oracle/samples"
	// MaxIDs is how many IDs there are for writers, and how many for readers.
	MaxIDs = 8
	// Priorities is how many priorities they can use, from 0.
	Priorities = 3
)

var format = shm.Format{Name: "samepage/oracle", Version: 1}

// progress counts the samples of one writer ID, which are numbered from 1. The writer
// writes its words, or whoever calls MarkDead once the writer is dead. They are only
// swapped or added to, which is a full barrier under the race detector too.
type progress struct {
	begun         atomic.Uint64 // the last sample whose publish has begun
	returned      atomic.Uint64 // the last whose publish has succeeded
	settled       atomic.Uint64 // the last whose publish has returned, or never will
	indeterminate atomic.Uint64 // how many of those may or may not have gone out
}

// counters is the layout of a journal.
type counters struct {
	byWriter [MaxIDs]progress
	verified [MaxIDs]atomic.Uint64 // samples checked, added to by the readers of each ID
}

// Journal records how far each writer has got, in a file that outlives the writers.
type Journal struct {
	segment *shm.Segment
	*counters
}

// Create makes an empty journal.
func Create(path string) (*Journal, error) {
	return newJournal(shm.Create(path, format, int(unsafe.Sizeof(counters{})), 0o600))
}

// Open maps a journal.
func Open(path string) (*Journal, error) { return newJournal(shm.Open(path, format, shm.ReadWrite)) }

func newJournal(segment *shm.Segment, err error) (*Journal, error) {
	if err != nil {
		return nil, err
	}
	return &Journal{segment, (*counters)(unsafe.Pointer(&segment.Bytes()[0]))}, nil
}

// Close unmaps the journal.
func (j *Journal) Close() error { return j.segment.Close() }

// MarkDead settles the publish that a dead writer had begun, if any, as one that may
// or may not have gone out. It reports whether there was one.
func (j *Journal) MarkDead(id int) bool {
	s := &j.byWriter[id]
	begun := s.begun.Load()
	unsettled := begun - s.settled.Load()
	s.indeterminate.Add(unsettled)
	s.settled.Swap(begun)
	return unsettled != 0
}

// Settled returns the number of a writer's last sample whose publish is over.
func (j *Journal) Settled(id int) uint64 { return j.byWriter[id].settled.Load() }

// Verified returns how many samples the readers with that ID have checked.
func (j *Journal) Verified(id int) uint64 { return j.verified[id].Load() }

// positions has a sample's number for each writer ID.
type positions [MaxIDs]uint64

func (p positions) sum() (total int64) {
	for _, n := range p {
		total += int64(n)
	}
	return total
}

// load reads one word of every writer.
func (j *Journal) load(word func(*progress) *atomic.Uint64) (p positions) {
	for i := range p {
		p[i] = word(&j.byWriter[i]).Load()
	}
	return p
}

func begun(s *progress) *atomic.Uint64         { return &s.begun }
func returned(s *progress) *atomic.Uint64      { return &s.returned }
func settled(s *progress) *atomic.Uint64       { return &s.settled }
func indeterminate(s *progress) *atomic.Uint64 { return &s.indeterminate }
