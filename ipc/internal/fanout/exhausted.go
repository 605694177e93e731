package fanout

import (
	"fmt"

	"github.com/samepage-ipc/samepage/ipc/inspect"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
)

func (m *Lender) setting(ifFixed string) string {
	if m.f.config.Slots > 0 {
		return ifFixed
	}
	return "PoolBytes"
}

// holder is whoever has the most of the pool.
type holder struct {
	who, remedy string
	bytes       int
	subscriber  uint64 // its ID, if it is one
}

func (m *Lender) largestHolder() holder {
	largest := holder{"its history", "lower History", m.f.history.bytes, 0}
	for _, l := range m.f.Links.all {
		if l.bytes > largest.bytes {
			largest = holder{l.who, "have it receive and release sooner", l.bytes, l.subscriber}
		}
	}
	for _, g := range m.f.Groups.all {
		if g.vacancy.bytes > largest.bytes {
			largest = holder{g.vacancy.who, "start a member to take what others left", g.vacancy.bytes, 0}
		}
	}
	if m.f.store.payloads.Loans.Count() > 0 && 2*largest.bytes < m.f.store.payloads.InUse() {
		if loaned := m.f.store.payloads.Loans.Bytes(); loaned > largest.bytes {
			largest = holder{"the publisher itself, in loans,", "publish or discard them", loaned, 0}
		}
	}
	if reserved := m.f.store.payloads.Loans.ReservedBytes(); reserved > 0 && reserved >= largest.bytes {
		largest = holder{"a device that is still writing", "let it catch up", reserved, 0}
	}
	if largest.bytes == 0 {
		largest = holder{"a publish that waits for room", "have subscribers receive sooner", m.f.store.payloads.InUse(), 0}
	}
	return largest
}

// exhaustion keeps the last error, since a caller may poll TryLoan.
type exhaustion struct {
	holder
	size int
	err  error
}

// Exhausted returns the error for a loan that found no room.
func (m *Lender) Exhausted(size int) error {
	h := m.largestHolder()
	if e := &m.exhaustion; e.err == nil || e.holder != h || e.size != size {
		*e = exhaustion{h, size, fmt.Errorf("%w: key %q: no room for %d bytes: %s holds %d of %d; %s, or raise %s",
			errs.ErrExhausted, m.f.config.Key, size, h.who, h.bytes, m.f.store.payloads.Size(), h.remedy, m.setting("Slots"))}
	}
	return m.exhaustion.err
}

// EnvelopesExhausted returns the error for an envelope that found no room.
func (m *Lender) EnvelopesExhausted() error {
	h := m.largestHolder()
	return fmt.Errorf("%w: key %q: keys and attachments fill their %d bytes, and %s holds the most; %s",
		errs.ErrExhausted, m.f.config.Key, m.f.store.envelopes.Size(), h.who, h.remedy)
}

// refusals is the calls that have failed for want of memory or of room in a queue, and how things stood at the last.
type refusals struct {
	count    uint64
	holder   holder
	sequence uint64
	inUse    int
}

// CountRefusal follows a call that has failed for want of memory.
func (m *Lender) CountRefusal() {
	h := m.largestHolder()
	h.remedy += ", or enlarge the pool"
	m.countRefusal(h)
}

// CountFull follows a publish that was refused for want of room in a link.
func (m *Lender) CountFull(l *Link) {
	if l.sender != nil { // a group with no member is only a peer that has yet to start
		m.countRefusal(holder{l.who, "have it receive sooner, or give it a larger queue", l.bytes, l.subscriber})
	}
}

func (m *Lender) countRefusal(h holder) {
	m.refusals = refusals{m.refusals.count + 1, h, m.f.Writer.sequence, m.f.store.payloads.InUse()}
}

// reportRefusals follows a harvest.
func (m *Lender) reportRefusals() inspect.Refusals {
	r := &m.refusals
	return inspect.Refusals{
		Count: r.count, Holder: r.holder.who, Subscriber: inspect.ID(r.holder.subscriber), Bytes: r.holder.bytes, Remedy: r.holder.remedy,
		Ongoing: r.count > 0 && m.f.Writer.sequence == r.sequence && m.f.store.payloads.InUse() >= r.inUse,
	}
}
