package fanout

import (
	"fmt"
	"math"
	"time"

	"github.com/samepage-ipc/samepage/internal/barrier"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/prefetch"
	"github.com/samepage-ipc/samepage/internal/slab"
	_ "github.com/samepage-ipc/samepage/internal/spsc" // or the compiler cannot inline it into ring and fifo
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Message is what the samples of one call have in common.
type Message struct {
	Topic    *Topic
	Priority int
	Envelope slab.Buffer
	Route    *Route
	Crowded  int  // set by Send to the capacity of a long FIFO that it has left nearly full
	Urgent   bool // another goroutine waits for memory, so nothing may be put off
}

// Outcome is how a sample fared.
type Outcome struct {
	Reached int
	Err     error
	Refused bool // it was neither published nor numbered
	Counted bool // the CountGroup is among those reached
}

// reach counts a link that has been given a sample.
func (o *Outcome) reach(l *Link) {
	o.Reached++
	o.Counted = o.Counted || l.counted
}

// Writer pushes samples to lanes, in runs. Opening a run makes every check and deals with
// every feature. Later samples from the same block then cost one entry in each lane, and
// the ledgers hear of them all at once.
type Writer struct {
	// The open run, which may be extended while count is below limit. Past roomy, a ring may overflow.
	count, limit, roomy int
	route               *Route
	row                 slab.Row
	uncharged           slab.Set // pushed and in no ledger yet, so their references are still the run's
	lanes               []*Lane

	sequence uint64 // the last number given out
	bytes    uint64 // of payloads, for reports

	payloads *slab.Pool
	f        *Fanout
	prepared prepared
	entries  [link.MaxRun]link.Entry
}

// The quick path of [Writer.Send] comes in steps that a caller can inline: if the run is Open
// and there is no Doubt, Append what Add returns to each lane.

// Open reports whether there is a run that could take a sample of a topic.
func (w *Writer) Open(t *Topic) bool { return w.count < w.limit && t.route == w.route }

// Doubt is zero if a loan of this publisher's belongs in the open run, and no other
// publisher has sent to the run's subscribers since it began.
func (w *Writer) Doubt(l slab.Loan) uint64 {
	doubt := w.row.SlowBits(l)
	for _, ln := range w.lanes {
		doubt |= ln.out.TicketSlowBits()
	}
	return doubt
}

// Add ends a loan, and returns its entry in the open run.
func (w *Writer) Add(l slab.Loan, t *Topic) link.Entry {
	span, size := l.ShareInRow()
	w.count++
	w.sequence++
	w.bytes += uint64(size)
	w.uncharged.Units |= 1 << (span % 64)
	return link.NewEntry(span, w.count-1, t.number, size)
}

// Lanes returns the open run's.
func (w *Writer) Lanes() []*Lane { return w.lanes }

// Roomy reports whether every ring is known to have had room for the last entry.
func (w *Writer) Roomy() bool { return w.count <= w.roomy }

// Append pushes an entry of the open run, and returns a word that is zero unless the subscriber needs a Signal.
func (ln *Lane) Append(e link.Entry) (doubt uint64) {
	ln.out.Append(e)
	return ln.out.SignalSlowBits()
}

// Extend is the steps that follow Doubt in one call. Unless quiet, Signal must follow.
func (w *Writer) Extend(l slab.Loan, t *Topic) (reached int, quiet bool) {
	entry, doubt := w.Add(l, t), uint64(0)
	for _, ln := range w.lanes {
		doubt |= ln.Append(entry)
	}
	return len(w.lanes), doubt == 0 && w.Roomy()
}

// Send publishes the first of some loans, which must be live, and as many after it as
// fit in one run. It publishes none if some recipient has no room.
func (w *Writer) Send(loans []slab.Loan, m *Message) (n int, o Outcome) {
	f := w.f
	w.closeRun()
	room := w.admit(m, len(loans))
	if room == 0 {
		return 0, o
	}
	// A run that was cut short by another's turn, route or priority is likely to be followed by one like it.
	streaming, broken := w.count >= minStream, w.count == 1 && w.row == loans[0].Row()
	w.row = loans[0].Row()
	var first sample
	w.number(&first, loans[0], m)
	kept := m.Envelope.Valid() || m.Route.grouped || f.config.History > 0
	_, stride := first.buffer.Span()
	large := stride > slab.MaxCutStride || f.config.Slots == 0 && first.buffer.Len() >= slab.PageSize
	if large || first.buffer.Trimmed() {
		room = 1 // the header describes only this sample
	}
	var flags uint16
	if room == 1 || len(loans) == 1 && (kept || broken || m.Priority != 0) {
		flags = link.FlagSingle
	}
	timed := w.openRun(&first, flags)
	if kept {
		w.keep(&first)
	}
	w.bytes += uint64(first.buffer.Len())
	if n = 1; len(loans) > 1 {
		n += w.gather(loans[1:min(len(loans), room)], &first, kept)
	}
	w.push(n)
	w.count = n
	o = w.signal(true)
	plain := !kept && !timed && m.Priority == 0 && !m.Urgent && m.Route.current(&f.Router) && f.config.CountGroup == ""
	if plain && n < room {
		w.route, w.limit = m.Route, room
		w.findRoom()
	} else {
		w.charge()
	}
	// Subscribers are busy now, so the cache misses of a harvest delay nobody.
	f.Links.harvestIfDue()
	if streaming {
		w.prefetch()
	}
	if size := first.buffer.Len(); w.limit == 0 && n == 1 && !m.Urgent && (large || f.config.Slots > 0) && !first.buffer.Trimmed() {
		w.prepare(m, size, plain && large && m.Topic == f.Topics.Own)
	}
	if f.Groups.orphans > 0 { // a member may have refused them
		f.Backlog.Advance()
	}
	return n, o
}

// minStream is the length of a run that makes prefetching for the next worthwhile.
const minStream = 8

// prefetch starts to fetch what the next runs will write.
func (w *Writer) prefetch() {
	for _, ln := range w.lanes {
		ln.out.Prefetch()
	}
	prefetch.Bytes(w.payloads.NextPage())
}

// longFIFO is a capacity at which a publisher that pauses leaves its subscriber plenty to do.
const longFIFO = 8 * link.MaxRun

// admit chooses the lanes for a run, and returns how many samples all of them take now.
func (w *Writer) admit(m *Message, wanted int) int {
	if len(m.Route.passed)+len(m.Route.refused) > 0 {
		return 0
	}
	room := link.MaxRun
	w.lanes = w.lanes[:0]
	for _, ln := range m.Route.lanes {
		switch {
		case ln.waiting > 0 || ln.seatOf != nil && ln.link.count > 0: // deliveries and orphans go first
			return 0
		case ln.seatOf != nil:
			ln, room = w.f.Groups.share(ln, m.Topic.key, min(wanted, room))
		case ln.link.kind == link.Rendezvous:
			return 0
		case ln.link.capacity >= longFIFO && ln.link.patience < 0:
			free := w.f.Links.room(ln, link.MaxRun)
			if free < link.MaxRun {
				m.Crowded = ln.link.capacity
			}
			room = min(room, free)
		default:
			room = min(room, w.f.Links.room(ln, min(wanted, room)))
		}
		if room == 0 {
			return 0
		}
		if ln.link.target != nil {
			w.lanes = append(w.lanes, ln)
		}
	}
	return room
}

// number ends a loan, and gives its sample the next sequence.
func (w *Writer) number(s *sample, l slab.Loan, m *Message) {
	w.sequence++
	s.buffer, s.envelope, s.topic, s.priority, s.sequence = share(l), m.Envelope, m.Topic, m.Priority, w.sequence
	if w.f.config.Timestamps || w.f.config.History > 0 { // a late subscriber may ask
		s.time = time.Now().UnixNano()
	}
}

// findRoom notes how far the open run can go before a ring must be looked at.
func (w *Writer) findRoom() {
	w.roomy = link.MaxRun
	for _, ln := range w.lanes {
		w.roomy = min(w.roomy, w.count+ln.knownRoom())
	}
}

// openRun writes each lane's header and makes the first entry. It reports whether any header has a time.
func (w *Writer) openRun(s *sample, flags uint16) (timed bool) {
	b := &s.buffer
	span, stride := b.Span()
	size, largeSize := b.Len(), 0
	if size > link.MaxEntrySize {
		size, largeSize = 0, size
	}
	offset := b.Offset() - int(b.ID().Unit())*stride
	for _, ln := range w.lanes {
		// Field by field, since copying a struct that has just been written stalls the processor.
		run, l := ln.out.OpenRun(), ln.link
		run.Sequence, run.Offset, run.Size = s.sequence, uint64(offset), uint64(largeSize)
		run.Stride, run.Block, run.Priority = uint32(stride/link.Unit), b.ID().Block(), uint16(s.priority)
		run.Time, run.EnvelopeSize, run.Flags = 0, 0, flags
		run.Skipped = uint32(min(l.skipped, math.MaxUint32))
		l.skipped -= min(l.skipped, math.MaxUint32)
		if s.envelope.Valid() {
			run.Envelope = uint32(s.envelope.Offset() / link.Unit)
			run.EnvelopeSize = uint16(s.envelope.Footprint() / link.Unit)
		}
		if l.timestamps {
			if s.time == 0 {
				s.time = time.Now().UnixNano()
			}
			run.Time, timed = s.time, true
		}
		ln.strikes = 0
	}
	w.entries[0] = link.NewEntry(span, 0, s.topic.number, size)
	w.uncharged = b.ID().Set()
	return timed
}

// gather makes entries for the loans that can follow a run's first sample, and returns their number.
func (w *Writer) gather(loans []slab.Loan, first *sample, kept bool) (n int) {
	row, units, bytes, topic := w.row, w.uncharged.Units, 0, first.topic.number
	if kept {
		for ; n < len(loans) && row.SlowBits(loans[n]) == 0; n++ {
			s := *first
			s.buffer, s.sequence = loans[n].Share(), first.sequence+uint64(n+1)
			w.keep(&s)
			span, _ := s.buffer.Span()
			w.entries[n+1] = link.NewEntry(span, n+1, topic, s.buffer.Len())
			units, bytes = units|1<<(span%64), bytes+s.buffer.Len()
		}
	} else {
		for ; n < len(loans) && row.SlowBits(loans[n]) == 0; n++ {
			span, size := loans[n].ShareInRow()
			w.entries[uint(n+1)%link.MaxRun] = link.NewEntry(span, n+1, topic, size)
			units, bytes = units|1<<(span%64), bytes+size
		}
	}
	w.uncharged.Units = units
	w.sequence += uint64(n)
	w.bytes += uint64(bytes)
	return n
}

// keep notes a sample that is about to be pushed.
func (w *Writer) keep(about *sample) {
	s := w.f.store.note(about)
	if w.f.config.History == 0 {
		return
	}
	w.f.Lender.remember(s)
	for _, ln := range w.lanes {
		if g := ln.link.group; g != nil {
			s.give(g.name)
		}
	}
}

func (w *Writer) push(n int) {
	for _, ln := range w.lanes {
		if fault.Enabled {
			fault.At("publish/staged")
		}
		ln.out.AppendAll(w.entries[:n])
		if fault.Enabled {
			fault.At("publish/committed")
		}
	}
}

// resend gives one lane, which has room, a sample that is numbered already. The caller keeps its reference.
func (w *Writer) resend(ln *Lane, s *sample, redelivered bool) Outcome {
	w.closeRun()
	w.lanes = append(w.lanes[:0], ln)
	s.buffer.Retain()
	flags := uint16(link.FlagSingle)
	if redelivered {
		flags |= link.FlagRedelivered
	}
	w.openRun(s, flags)
	w.push(1)
	o := w.signal(false)
	w.charge()
	w.f.Links.harvestIfDue()
	return o
}

// Signal completes the quick path, unless the run is [Writer.Roomy] and no lane has a doubt.
func (w *Writer) Signal() Outcome {
	o := w.signal(true)
	if w.limit > 0 {
		w.findRoom()
	}
	return o
}

// signal follows a push. It evicts what rings have no room for, and heeds what subscribers have asked.
func (w *Writer) signal(firstTime bool) (o Outcome) {
	fenced := false
	for _, ln := range w.lanes {
		l := ln.link
		if ln.knownRoom() < 0 {
			w.f.Links.takeBackEvicted(ln, ln.out.Ring.Trim())
			if ln.out.Corrupt() {
				o.Err = w.indeterminate(l)
				continue
			}
		}
		if ln.out.SignalSlowBits() == 0 {
			o.reach(l)
			continue
		}
		if !fenced { // every lane's push precedes it, so one is enough
			barrier.Own()
			fenced = true
		}
		ln.out.Signal()
		if fault.Enabled {
			fault.At("publish/signalled")
		}
		if l.sender.SubscriberState() == link.Open || w.lastPush(ln, firstTime) {
			o.reach(l)
		}
	}
	return o
}

// lastPush follows a push to a subscriber that is leaving, and reports whether the samples will be received.
func (w *Writer) lastPush(ln *Lane, firstTime bool) (reached bool) {
	f, l := w.f, ln.link
	f.Links.part(l)
	if l.cut || l.sender.LastPushAccepted(&ln.out) {
		return !l.cut
	}
	if fault.Enabled {
		fault.At("publish/refused")
	}
	l.abandoned = true
	for id := range ln.out.Unread() {
		// Whoever sends a sample again tries another member itself.
		if g := l.group; g != nil && firstTime && l.owes.hasAll(id.Set()) && f.Groups.awaits(g, f.store.sample(id).topic.key) {
			f.Groups.adopt(g, f.store.sample(id), false)
			reached = true
		}
		f.Links.settle(l, id.Set())
	}
	return reached
}

// charge enters what has been pushed in the ledgers. It must precede any look at them.
func (w *Writer) charge() {
	set := w.uncharged
	if set.Units == 0 {
		return
	}
	w.uncharged.Units = 0
	if len(w.lanes) == 0 {
		w.f.store.release(set)
		return
	}
	bytes := w.payloads.FootprintOf(set)
	for i, ln := range w.lanes {
		if i > 0 {
			w.payloads.Retain(set)
		}
		ln.link.charge(set, bytes)
		if ln.link.unseen {
			ln.link.tallyUnseen()
		}
	}
	w.f.Links.unharvested += bytes
}

// closeRun must precede any change to routes, lanes or blocks.
func (w *Writer) closeRun() {
	w.limit = 0
	w.charge()
	if w.prepared.ready {
		w.prepared.cancel()
	}
}

func (w *Writer) indeterminate(l *Link) error {
	return fmt.Errorf("%w: key %q: %s corrupted its lane and was cut off; it may have the sample",
		errs.ErrIndeterminate, w.f.config.Key, l.who)
}
