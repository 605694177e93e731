package fanout

import (
	"fmt"

	"github.com/samepage-ipc/samepage/ipc/inspect"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
)

// Shortages explains the calls that fail for want of memory or of room in a queue. It makes
// their errors, which name who holds the memory, and counts them for inspectors.
type Shortages struct {
	// The last PayloadError is kept, since a caller may poll TryLoan.
	cached struct {
		err    error
		holder holder
		size   int
	}
	// The calls that have been refused, and how things stood at the last.
	refused struct {
		count    uint64
		holder   holder
		sequence uint64
		inUse    int
	}

	config  *Config
	store   *sampleStore
	history *history
	links   *Links
	groups  *Groups
	writer  *Writer
}

// holder is someone that has part of the pool, and what the user can do about that.
type holder struct {
	who, remedy string
	bytes       int
	subscriber  uint64 // its ID, if it is one
}

func linkHolder(l *Link, remedy string) holder {
	return holder{who: l.who, remedy: remedy, bytes: l.ledger.bytes, subscriber: l.subscriber}
}

// largestHolder returns whoever has the most of the pool.
func (s *Shortages) largestHolder() holder {
	payloads := s.store.payloads
	largest := holder{who: "its history", remedy: "lower History", bytes: s.history.bytes}
	for _, l := range s.links.all {
		if l.ledger.bytes > largest.bytes {
			largest = linkHolder(l, "have it receive and release sooner")
		}
	}
	for _, g := range s.groups.all {
		if g.orphanLedger.bytes > largest.bytes {
			largest = holder{who: g.who, remedy: "start a member to take what others left", bytes: g.orphanLedger.bytes}
		}
	}
	if payloads.Loans.Count() > 0 && 2*largest.bytes < payloads.InUse() {
		if loaned := payloads.Loans.Bytes(); loaned > largest.bytes {
			largest = holder{who: "the publisher itself, in loans,", remedy: "publish or discard them", bytes: loaned}
		}
	}
	if reserved := payloads.Loans.ReservedBytes(); reserved > 0 && reserved >= largest.bytes {
		largest = holder{who: "a device that is still writing", remedy: "let it catch up", bytes: reserved}
	}
	if largest.bytes == 0 {
		largest = holder{who: "a publish that waits for room", remedy: "have subscribers receive sooner", bytes: payloads.InUse()}
	}
	return largest
}

// PayloadError returns the error for a loan that found no room.
func (s *Shortages) PayloadError(size int) error {
	h := s.largestHolder()
	if c := &s.cached; c.err == nil || c.holder != h || c.size != size {
		c.holder = h
		c.size = size
		c.err = fmt.Errorf("%w: key %q: no room for %d bytes: %s holds %d of %d; %s, or raise %s",
			errs.ErrExhausted, s.config.Key, size, h.who, h.bytes, s.store.payloads.Size(), h.remedy, s.config.poolSetting("Slots"))
	}
	return s.cached.err
}

// EnvelopeError returns the error for an envelope that found no room.
func (s *Shortages) EnvelopeError() error {
	h := s.largestHolder()
	return fmt.Errorf("%w: key %q: keys and attachments fill their %d bytes, and %s holds the most; %s",
		errs.ErrExhausted, s.config.Key, s.store.envelopes.Size(), h.who, h.remedy)
}

// CountExhausted counts a call that has failed for want of memory.
func (s *Shortages) CountExhausted() {
	h := s.largestHolder()
	h.remedy += ", or enlarge the pool"
	s.count(h)
}

// CountFull counts a publish that has failed for want of room in a link.
func (s *Shortages) CountFull(l *Link) {
	s.count(linkHolder(l, "have it receive sooner, or give it a larger queue"))
}

func (s *Shortages) count(h holder) {
	s.refused.count++
	s.refused.holder = h
	s.refused.sequence = s.writer.sequence
	s.refused.inUse = s.store.payloads.InUse()
}

// report describes the refused calls. The caller must have reclaimed, so that memory that has come back shows.
func (s *Shortages) report() inspect.Refusals {
	r := &s.refused
	return inspect.Refusals{
		Count:      r.count,
		Holder:     r.holder.who,
		Subscriber: inspect.ID(r.holder.subscriber),
		Bytes:      r.holder.bytes,
		Remedy:     r.holder.remedy,
		Ongoing:    r.count > 0 && s.writer.sequence == r.sequence && s.store.payloads.InUse() >= r.inUse,
	}
}
