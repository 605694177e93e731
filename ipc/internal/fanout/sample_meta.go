package fanout

import "github.com/samepage-ipc/samepage/internal/slab"

// sampleMeta is all that it takes to send a payload again. It is saved only for a sample that has an
// envelope, waits for room, is kept as history or goes to a group. It then lasts as long as the payload.
type sampleMeta struct {
	payload  slab.Buffer
	envelope slab.Buffer // may be the zero Buffer
	topic    *Topic
	priority int
	sequence uint64
	time     int64 // Unix nanoseconds, or zero if nobody has asked
	groups   []groupRecord
}

// groupRecord says that one group has been given a sample. It names the group, and so outlives
// it: history must not give the sample again to a group that restarts.
type groupRecord struct {
	group    string
	failures int // how often it was forfeited, or a member died holding it
}

// recordOf returns the record for a group, or nil if that has not been given the sample.
func (s *sampleMeta) recordOf(group string) *groupRecord {
	for i := range s.groups {
		if s.groups[i].group == group {
			return &s.groups[i]
		}
	}
	return nil
}

// markGiven records that a group has been given the sample, whatever it makes of it.
func (s *sampleMeta) markGiven(group string) *groupRecord {
	if j := s.recordOf(group); j != nil {
		return j
	}
	s.groups = append(s.groups, groupRecord{group: group})
	return &s.groups[len(s.groups)-1]
}

func (s *sampleMeta) envelopeBytes() int {
	if !s.envelope.Valid() {
		return 0
	}
	return s.envelope.Footprint()
}

// set returns the set of just this payload.
func (s *sampleMeta) set() slab.Set { return s.payload.ID().Set() }
