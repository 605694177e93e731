package fanout

import (
	"math"
	"time"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/prefetch"
	"github.com/samepage-ipc/samepage/internal/slab"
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

// minStream is the length of a run that makes prefetching for the next worthwhile.
const minStream = 8

// prefetch starts to fetch what the next runs will write.
func (w *Writer) prefetch() {
	for _, ln := range w.lanes {
		ln.out.Prefetch()
	}
	prefetch.Bytes(w.payloads.NextPage())
}
