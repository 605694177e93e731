package fanout

import (
	"fmt"

	"github.com/samepage-ipc/samepage/ipc/inspect"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
)

func (f *Fanout) setting(ifFixed string) string {
	if f.config.Slots > 0 {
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

func (f *Fanout) largestHolder() holder {
	largest := holder{"its history", "lower History", f.history.bytes, 0}
	for _, l := range f.links {
		if l.bytes > largest.bytes {
			largest = holder{l.who, "have it receive and release sooner", l.bytes, l.subscriber}
		}
	}
	for _, g := range f.groups.all {
		if g.vacancy.bytes > largest.bytes {
			largest = holder{g.vacancy.who, "start a member to take what others left", g.vacancy.bytes, 0}
		}
	}
	if f.payloads.Loans() > 0 && 2*largest.bytes < f.payloads.InUse() {
		if loaned := f.payloads.Loaned(); loaned > largest.bytes {
			largest = holder{"the publisher itself, in loans,", "publish or discard them", loaned, 0}
		}
	}
	if reserved := f.payloads.Reserved(); reserved > 0 && reserved >= largest.bytes {
		largest = holder{"a device that is still writing", "let it catch up", reserved, 0}
	}
	if largest.bytes == 0 {
		largest = holder{"a publish that waits for room", "have subscribers receive sooner", f.payloads.InUse(), 0}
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
func (f *Fanout) Exhausted(size int) error {
	h := f.largestHolder()
	if e := &f.exhaustion; e.err == nil || e.holder != h || e.size != size {
		*e = exhaustion{h, size, fmt.Errorf("%w: key %q: no room for %d bytes in one piece: %s holds %d of %d; %s, or raise %s",
			errs.ErrExhausted, f.config.Key, size, h.who, h.bytes, f.payloads.Size(), h.remedy, f.setting("Slots"))}
	}
	return f.exhaustion.err
}

// EnvelopesExhausted returns the error for an envelope that found no room.
func (f *Fanout) EnvelopesExhausted() error {
	h := f.largestHolder()
	return fmt.Errorf("%w: key %q: keys and attachments fill their %d bytes, and %s holds the most; %s",
		errs.ErrExhausted, f.config.Key, f.envelopes.Size(), h.who, h.remedy)
}

// refusals is the calls that have failed for want of memory or of room in a queue, and how things stood at the last.
type refusals struct {
	count    uint64
	holder   holder
	sequence uint64
	inUse    int
}

// CountRefusal follows a call that has failed for want of memory.
func (f *Fanout) CountRefusal() {
	h := f.largestHolder()
	h.remedy += ", or enlarge the pool"
	f.countRefusal(h)
}

// CountFull follows a publish that was refused for want of room in a link.
func (f *Fanout) CountFull(l *Link) {
	if l.sender != nil { // a group with no member is only a peer that has yet to start
		f.countRefusal(holder{l.who, "have it receive sooner, or give it a larger queue", l.bytes, l.subscriber})
	}
}

func (f *Fanout) countRefusal(h holder) {
	f.refusals = refusals{f.refusals.count + 1, h, f.sequence, f.payloads.InUse()}
}

// reportRefusals follows a harvest.
func (f *Fanout) reportRefusals() inspect.Refusals {
	r := &f.refusals
	return inspect.Refusals{
		Count: r.count, Holder: r.holder.who, Subscriber: inspect.ID(r.holder.subscriber), Bytes: r.holder.bytes, Remedy: r.holder.remedy,
		Ongoing: r.count > 0 && f.sequence == r.sequence && f.payloads.InUse() >= r.inUse,
	}
}
