package fanout

import (
	"math"
	"time"

	"github.com/samepage-ipc/samepage/internal/barrier"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/prefetch"
	"github.com/samepage-ipc/samepage/internal/slab"
	_ "github.com/samepage-ipc/samepage/internal/spsc" // or the compiler cannot inline it into ring and fifo
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Message is what the samples of one call have in common.
type Message struct {
	Topic    *Topic
	Priority int
	Envelope slab.Buffer
	Route    *Route
	// MemoryWanted says that another goroutine waits for memory, so no run may be left open and no loan made ahead.
	MemoryWanted bool
	// NearlyFull is set by [Writer.Send], to the capacity of a long FIFO that it has left nearly full.
	NearlyFull int
}

// Outcome is how a sample fared.
type Outcome struct {
	Reached           int // subscribers, counting a group as one
	Err               error
	Unpublished       bool // it reached nobody, nobody counts it as missed, and it has no sequence
	ReachedCountGroup bool
}

func (o *Outcome) addReached(l *Link) {
	o.Reached++
	o.ReachedCountGroup = o.ReachedCountGroup || l.inCountGroup
}

// Writer pushes samples to lanes, in runs. Opening a run makes every check and deals with
// every feature. Later samples from the same block then cost one entry in each lane, and
// the ledgers hear of them all at once.
type Writer struct {
	// The current run. It is open, and the fast path may extend it, while count is below limit.
	count, limit int
	ringRoom     int // the count up to which no Ring has to evict
	route        *Route
	row          slab.Row
	uncharged    slab.Set // pushed and in no ledger yet, so the run still has their one reference
	lanes        []*Lane

	sequence     uint64 // the last number given out
	payloadBytes uint64 // published in all, for reports

	payloads  *slab.Pool
	lookahead lookahead

	config      *Config
	store       *sampleStore
	topics      *Dictionary
	router      *Router
	links       *Links
	backlog     *Backlog
	history     *history
	balancer    *balancer
	redeliverer *Redeliverer

	entries [link.MaxRun]link.Entry // that push is to send
}

// The fast path comes in steps that are each small enough to inline. If IsOpenFor is true and
// SlowBits is zero, call Add, and Append its entry to each of Lanes. Then call Signal, unless
// each lane's SignalSlowBits is zero and RingsHaveRoom is true.

// IsOpenFor reports whether there is an open run that could take a sample of a topic.
func (w *Writer) IsOpenFor(t *Topic) bool { return w.count < w.limit && t.route == w.route }

// SlowBits returns zero if a loan of this publisher's belongs in the current run, and no other
// publisher has sent to the run's subscribers since it began.
func (w *Writer) SlowBits(l slab.Loan) uint64 {
	slow := w.row.SlowBits(l)
	for _, ln := range w.lanes {
		slow |= ln.out.TicketSlowBits()
	}
	return slow
}

// Add ends a loan, numbers its sample, and returns its entry in the open run.
func (w *Writer) Add(l slab.Loan, t *Topic) link.Entry {
	span, size := l.ShareInRow()
	w.count++
	w.sequence++
	w.payloadBytes += uint64(size)
	w.uncharged.Units |= 1 << (span % slab.BlockUnits)
	return link.NewEntry(span, w.count-1, t.number, size)
}

// Lanes returns the lanes of the open run.
func (w *Writer) Lanes() []*Lane { return w.lanes }

// Append pushes an entry of the open run.
func (ln *Lane) Append(e link.Entry) { ln.out.Append(e) }

// SignalSlowBits returns zero unless the subscriber needs [Writer.Signal] after the last Append.
func (ln *Lane) SignalSlowBits() uint64 { return ln.out.SignalSlowBits() }

// RingsHaveRoom reports whether every Ring is known to have had room for the last entry.
func (w *Writer) RingsHaveRoom() bool { return w.count <= w.ringRoom }

// Extend is Add and each Append in one call, for a caller that does not inline them.
func (w *Writer) Extend(l slab.Loan, t *Topic) (reached int, needsSignal bool) {
	entry := w.Add(l, t)
	var slow uint64
	for _, ln := range w.lanes {
		ln.Append(entry)
		slow |= ln.SignalSlowBits()
	}
	return len(w.lanes), slow != 0 || !w.RingsHaveRoom()
}

// Signal completes the fast path: it evicts from the Rings that are full, and wakes the subscribers that sleep.
func (w *Writer) Signal() Outcome {
	o := w.signal(requeueIfRefused)
	if w.limit > 0 {
		w.updateRingRoom()
	}
	return o
}

// Send is the slow path. It begins a run with the first of some loans, which must be live, and adds as many
// of the others as fit. It returns how many it has published, which is none if some recipient has no room.
func (w *Writer) Send(loans []slab.Loan, m *Message) (n int, o Outcome) {
	w.closeRun()
	room := w.selectLanes(m, len(loans))
	if room == 0 {
		return 0, o
	}

	// The last run is the best guess at this one: it was a long stream, or
	// it was cut short by another publisher's ticket, a route or a priority.
	streaming := w.count >= minStream
	interrupted := w.count == 1 && w.row == loans[0].Row()
	w.row = loans[0].Row()

	var first sampleMeta
	w.number(&first, loans[0], m)
	size := first.payload.Len()
	_, stride := first.payload.Span()
	large := stride > slab.MaxCutStride || !w.config.fixed() && size >= slab.PageSize
	if large || first.payload.Trimmed() {
		room = 1 // the header describes only this sample
	}
	needsMeta := m.Envelope.Valid() || len(m.Route.groups) > 0 || w.config.History > 0
	var flags uint16
	if room == 1 || len(loans) == 1 && (needsMeta || interrupted || m.Priority != 0) {
		flags = link.FlagSingle
	}

	timed := w.writeRunHeaders(&first, flags)
	if needsMeta {
		w.saveMeta(&first)
	}
	w.payloadBytes += uint64(size)
	n = 1
	if len(loans) > 1 {
		n += w.addBatch(loans[1:min(len(loans), room)], &first, needsMeta)
	}
	w.push(n)
	w.count = n
	o = w.signal(requeueIfRefused)

	// The run stays open only if the next sample could need nothing but its entry.
	plain := !needsMeta && !timed && m.Priority == 0 && !m.MemoryWanted && w.router.isCurrent(m.Route) && w.config.CountGroup == ""
	if plain && n < room {
		w.route = m.Route
		w.limit = room
		w.updateRingRoom()
	} else {
		w.chargeLedgers()
	}

	// Subscribers are busy with the sample, so the cache misses of the rest delay nobody.
	w.links.reclaimIfDue()
	if streaming {
		w.prefetch()
	}
	if w.limit == 0 && n == 1 && !m.MemoryWanted && (large || w.config.fixed()) && !first.payload.Trimmed() {
		w.lookAhead(m, size, plain && large && m.Topic == w.topics.Default)
	}
	if w.redeliverer.orphanCount > 0 { // a member may have refused the sample
		w.backlog.Advance()
	}
	return n, o
}

// sendTo gives one lane, which has room, a sample that is numbered already. The caller keeps its reference.
func (w *Writer) sendTo(ln *Lane, s *sampleMeta, redelivered bool) Outcome {
	w.closeRun()
	w.lanes = append(w.lanes[:0], ln)
	s.payload.Retain()
	flags := uint16(link.FlagSingle)
	if redelivered {
		flags |= link.FlagRedelivered
	}
	w.writeRunHeaders(s, flags)
	w.push(1)
	o := w.signal(callerRetries)
	w.chargeLedgers()
	w.links.reclaimIfDue()
	return o
}

// longFIFO is a capacity at which a publisher that pauses leaves its subscriber plenty to do.
const longFIFO = 8 * link.MaxRun

// selectLanes sets the lanes for a run: those of the route, and that of one member for each group. It
// returns how many samples all of them take now. Zero means that the sample must go through the backlog.
func (w *Writer) selectLanes(m *Message, wanted int) (room int) {
	route := m.Route
	if len(route.laneless)+len(route.unlinkedRings) > 0 { // the backlog counts their misses
		return 0
	}
	room = link.MaxRun
	w.lanes = w.lanes[:0]
	for _, ln := range route.lanes {
		l := ln.link
		switch {
		case ln.deliveries > 0: // they go first
			return 0
		case l.kind == link.Rendezvous: // only a delivery can withdraw its offer
			return 0
		case l.capacity >= longFIFO && l.maxBlock < 0:
			free := w.links.room(ln, link.MaxRun)
			if free < link.MaxRun {
				m.NearlyFull = l.capacity
			}
			room = min(room, free)
		default:
			room = min(room, w.links.room(ln, min(wanted, room)))
		}
		if room == 0 {
			return 0
		}
		if l.target != nil {
			w.lanes = append(w.lanes, ln)
		}
	}
	for _, q := range route.groups {
		if q.deliveries > 0 || q.group.orphanLedger.count > 0 { // they go first
			return 0
		}
		var ln *Lane
		ln, room = w.balancer.assign(q, m.Topic.key, min(wanted, room))
		if room == 0 {
			return 0
		}
		if ln.link.target != nil {
			w.lanes = append(w.lanes, ln)
		}
	}
	return room
}

// number ends a loan, and fills in the metadata of its sample, with the next sequence.
func (w *Writer) number(s *sampleMeta, l slab.Loan, m *Message) {
	w.sequence++
	s.payload = share(l)
	s.envelope = m.Envelope
	s.topic = m.Topic
	s.priority = m.Priority
	s.sequence = w.sequence
	if w.config.Timestamps || w.config.History > 0 { // a late subscriber may ask
		s.time = time.Now().UnixNano()
	}
}

// writeRunHeaders writes to each lane the header of a run that starts with a sample, and makes that
// sample's entry. It reports whether any header has a time.
func (w *Writer) writeRunHeaders(s *sampleMeta, flags uint16) (timed bool) {
	b := &s.payload
	span, stride := b.Span()
	entrySize, headerSize := b.Len(), 0
	if entrySize > link.MaxEntrySize {
		entrySize, headerSize = 0, entrySize
	}
	offset := b.Offset() - int(b.ID().Unit())*stride
	for _, ln := range w.lanes {
		l := ln.link
		skipped := min(l.skipped, math.MaxUint32)
		l.skipped -= skipped

		// The header is written field by field, since copying a struct that has just been written stalls the processor.
		run := ln.out.NextRunHeader()
		run.Sequence = s.sequence
		run.Offset = uint64(offset)
		run.Size = uint64(headerSize)
		run.Stride = uint32(stride / link.Unit)
		run.Block = b.ID().Block()
		run.Priority = uint16(s.priority)
		run.Flags = flags
		run.Skipped = uint32(skipped)
		run.Time = 0
		run.EnvelopeSize = 0
		if s.envelope.Valid() {
			run.Envelope = uint32(s.envelope.Offset() / link.Unit)
			run.EnvelopeSize = uint16(s.envelope.Footprint() / link.Unit)
		}
		if l.timestamps {
			if s.time == 0 {
				s.time = time.Now().UnixNano()
			}
			run.Time = s.time
			timed = true
		}
		ln.misses = 0
	}
	w.entries[0] = link.NewEntry(span, 0, s.topic.number, entrySize)
	w.uncharged = b.ID().Set()
	return timed
}

// addBatch ends the loans that can follow a run's first sample, makes their entries, and returns their number.
func (w *Writer) addBatch(loans []slab.Loan, first *sampleMeta, needsMeta bool) (n int) {
	var (
		row   = w.row
		units = w.uncharged.Units
		topic = first.topic.number
		bytes int
	)
	if needsMeta {
		for ; n < len(loans) && row.SlowBits(loans[n]) == 0; n++ {
			s := *first
			s.payload = loans[n].Share()
			s.sequence += uint64(n + 1)
			w.saveMeta(&s)
			span, _ := s.payload.Span()
			w.entries[n+1] = link.NewEntry(span, n+1, topic, s.payload.Len())
			units |= 1 << (span % slab.BlockUnits)
			bytes += s.payload.Len()
		}
	} else {
		for ; n < len(loans) && row.SlowBits(loans[n]) == 0; n++ {
			span, size := loans[n].ShareInRow()
			w.entries[uint(n+1)%link.MaxRun] = link.NewEntry(span, n+1, topic, size) // the remainder spares a bounds check
			units |= 1 << (span % slab.BlockUnits)
			bytes += size
		}
	}
	w.uncharged.Units = units
	w.sequence += uint64(n)
	w.payloadBytes += uint64(bytes)
	return n
}

// saveMeta stores the metadata of a sample that is about to be pushed, and adds the sample to history.
func (w *Writer) saveMeta(meta *sampleMeta) {
	s := w.store.saveMeta(meta)
	if w.config.History == 0 {
		return
	}
	w.history.add(s)
	for _, ln := range w.lanes {
		if g := ln.link.group; g != nil {
			s.markGiven(g.name)
		}
	}
}

// push appends the first n entries to each lane. Subscribers can see them from then on.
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

// onRefusal says what becomes of a job that was pushed to a member too late, as that left.
type onRefusal bool

const (
	requeueIfRefused onRefusal = true  // it becomes an orphan
	callerRetries    onRefusal = false // the caller still has it, and tries another member
)

// signal completes a push. It evicts what Rings have no room for, wakes the subscribers that
// have asked for that, and counts those that the push has reached.
func (w *Writer) signal(refusal onRefusal) (o Outcome) {
	fenced := false
	for _, ln := range w.lanes {
		l := ln.link
		if ln.knownRoom() < 0 {
			w.links.settleEvicted(ln, ln.out.Ring.Trim())
			if ln.out.Corrupt() {
				o.Err = l.indeterminateError(w.config.Key)
				continue
			}
		}
		if ln.out.SignalSlowBits() == 0 {
			o.addReached(l)
			continue
		}
		if !fenced { // every lane's push precedes it, so one barrier is enough
			barrier.Own()
			fenced = true
		}
		ln.out.Signal()
		if fault.Enabled {
			fault.At("publish/signalled")
		}
		reached := l.sender.SubscriberState() == link.Open
		if !reached {
			reached = w.resolveLastPush(ln, refusal)
		}
		if reached {
			o.addReached(l)
		}
	}
	return o
}

// resolveLastPush stops sending to a subscriber that was found leaving after a push, and reports whether
// the samples will be received. If the subscriber has stopped reading, they are taken back.
func (w *Writer) resolveLastPush(ln *Lane, refusal onRefusal) (reached bool) {
	l := ln.link
	w.links.stopSendingToLeaver(l)
	if l.cutOff {
		return false
	}
	if accepted := l.sender.LastPushAccepted(&ln.out); accepted {
		return true
	}
	if fault.Enabled {
		fault.At("publish/refused")
	}
	l.stoppedReading = true
	w.chargeLedgers() // so that the ledger has the push just made
	for id := range ln.out.Unread() {
		if l.group != nil && refusal == requeueIfRefused && l.ledger.owes(id) {
			if s := w.store.metaOf(id); l.group.canTake(s.topic.key) {
				w.redeliverer.requeue(l.group, s, asFirstDelivery)
				reached = true
			}
		}
		w.links.settle(l, id.Set())
	}
	return reached
}

// updateRingRoom works out how far the open run can go before some Ring must be looked at.
func (w *Writer) updateRingRoom() {
	w.ringRoom = link.MaxRun
	for _, ln := range w.lanes {
		w.ringRoom = min(w.ringRoom, w.count+ln.knownRoom())
	}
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

// chargeLedgers enters the samples that have been pushed in the ledger of each of the run's links.
// It must precede any look at a ledger.
func (w *Writer) chargeLedgers() {
	if w.uncharged.Units != 0 {
		w.chargeUncharged()
	}
}

// chargeUncharged is apart so that chargeLedgers, which usually has nothing to do, can be inlined.
func (w *Writer) chargeUncharged() {
	set := w.uncharged
	w.uncharged.Units = 0
	if len(w.lanes) == 0 {
		w.store.release(set)
		return
	}
	bytes := w.payloads.FootprintOf(set)
	for i, ln := range w.lanes {
		if i > 0 { // the first ledger takes over the run's reference
			w.payloads.Retain(set)
		}
		ln.link.ledger.charge(set, bytes)
		if ln.link.awaitsHeartbeat {
			w.links.countQueuedBytes(ln.link)
		}
	}
	w.links.sentBytes += bytes
}

// closeRun ends the open run, and gives up the lookahead. It must precede any change to routes, lanes or blocks.
func (w *Writer) closeRun() {
	w.limit = 0
	w.chargeLedgers()
	if w.lookahead.ready {
		w.lookahead.cancel()
	}
}
