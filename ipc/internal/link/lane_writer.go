package link

import (
	"iter"
	"sync/atomic"
	"unsafe"

	"github.com/samepage-ipc/samepage/fifo"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/prefetch"
	"github.com/samepage-ipc/samepage/internal/slab"
	_ "github.com/samepage-ipc/samepage/internal/spsc" // or the compiler cannot inline it into ring and fifo
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
	"github.com/samepage-ipc/samepage/ring"
	"github.com/samepage-ipc/samepage/shm"
)

// LaneWriter is the publisher's end of a lane. It pushes entries and reads returns.
type LaneWriter struct {
	// Adding a sample to the open run touches only this first group of fields.

	// Queue writes the entries, whichever of FIFO and Ring is set.
	Queue      fifo.Appender[Entry]
	runBits    Entry // the open run's number, shifted to its place in an entry
	tickets    *wake.TicketCounter
	ticket     uint64 // the open run's
	wantData   *shm.Request
	noSignalAt uint64 // a copy of the sender's, as of the last NextRunHeader or Signal

	FIFO      *fifo.Producer[Entry]
	Ring      *ring.Producer[Entry]
	sender    *Sender
	headers   runHeaders
	runStart  uint64 // the position of the open run's first entry
	returns   fifo.Taker[Return]
	unitsRead uint64 // those of the oldest return that NextReturn has given already
}

// initEntries sets up the queue of entries in a lane's memory.
func (w *LaneWriter) initEntries(memory []byte, config LaneConfig) (err error) {
	if config.Kind == FIFO {
		if err := fifo.Init[Entry](memory, config.Capacity); err != nil {
			return err
		}
		w.FIFO, err = fifo.NewProducer[Entry](memory)
		if err == nil {
			w.Queue = w.FIFO.Appender()
		}
		return err
	}
	if err := ring.Init[Entry](memory, config.Capacity); err != nil {
		return err
	}
	w.Ring, err = ring.NewProducer[Entry](memory, nil)
	if err == nil {
		w.Queue = w.Ring.Appender()
	}
	return err
}

// initReturns sets up the queue of returns in a lane's memory.
func (w *LaneWriter) initReturns(memory []byte, config LaneConfig) error {
	if err := fifo.Init[Return](memory, config.ReturnCapacity); err != nil {
		return err
	}
	consumer, err := fifo.NewConsumer[Return](memory)
	if err != nil {
		return err
	}
	w.returns = consumer.Taker()
	return nil
}

// NextRunHeader starts a run at the next push, and returns its header with a current ticket. The caller
// fills in all the other fields.
func (w *LaneWriter) NextRunHeader() *RunHeader {
	_, head := w.Queue.Cursors()
	if head != w.runStart { // else the last run has had no entry, and this one takes its place
		w.runStart = head
		w.runBits = Entry(w.headers.numberAfter(w.runBits.run(), 1)) << runShift
	}
	s := w.sender
	header := w.headers.at(w.runBits.run(), head)
	ticket := s.tickets.Next(s.ticket)
	s.ticket, w.ticket, header.Ticket = ticket, ticket, ticket
	w.noSignalAt = s.noSignalAt
	return header
}

// Append pushes an entry of the open run, with no barrier. A FIFO must have room for it.
func (w *LaneWriter) Append(e Entry) { w.Queue.Append(e | w.runBits) }

// AppendAll pushes entries of the open run so that the subscriber sees all or none. It overwrites
// their run numbers, so the same slice can go to one lane after another.
func (w *LaneWriter) AppendAll(entries []Entry) {
	if len(entries) == 1 {
		w.Append(entries[0] % (1 << runShift))
		return
	}
	for i, e := range entries {
		entries[i] = e%(1<<runShift) | w.runBits
	}
	w.Queue.AppendAll(entries)
}

// TicketSlowBits returns zero while the open run's ticket is current. Once another publisher has
// drawn one, the next sample needs a new run.
func (w *LaneWriter) TicketSlowBits() uint64 { return w.tickets.Last() ^ w.ticket }

// SignalSlowBits returns zero if the push just made needs neither a barrier nor [LaneWriter.Signal].
func (w *LaneWriter) SignalSlowBits() uint64 { return w.wantData.Difference(w.noSignalAt) }

// Signal calls [Sender.Signal], and brings SignalSlowBits up to date.
func (w *LaneWriter) Signal() {
	w.sender.Signal()
	w.noSignalAt = w.sender.noSignalAt
}

// slotsPerLine is how many of a queue's slots share a cache line.
const slotsPerLine = 4

// Prefetch starts to fetch the header and the slots that the next runs will write, which were last
// in the subscriber's cache.
func (w *LaneWriter) Prefetch() {
	_, head := w.Queue.Cursors()
	prefetch.ForWrite(unsafe.Pointer(w.headers.at(w.headers.numberAfter(w.runBits.run(), 2), head)))
	w.Queue.Prefetch(slotsPerLine, 2*MaxRun) // but not the line that the subscriber is polling
}

// PrefetchReturns starts to fetch what NextReturn will read.
func (w *LaneWriter) PrefetchReturns() { w.returns.Prefetch(1, 2) }

// Corrupt reports whether the subscriber has been found to have written an impossible tail.
func (w *LaneWriter) Corrupt() bool {
	if w.FIFO != nil {
		return w.FIFO.Err() != nil
	}
	return w.Ring.Err() != nil
}

// Len returns the number of unread entries.
func (w *LaneWriter) Len() int {
	if w.FIFO != nil {
		return w.FIFO.Len()
	}
	return w.Ring.Len()
}

// EntryAt returns the ith oldest entry of a ring as of the last [LaneWriter.Len], and its run's
// header. A negative i reaches those just evicted. The subscriber can write to both, so check the
// buffer that they name against the ledger.
func (w *LaneWriter) EntryAt(i int) (Entry, *RunHeader) { return w.withHeader(w.Ring.At(i), i) }

// withHeader returns the ith oldest entry, which the caller has read, with its run's header.
func (w *LaneWriter) withHeader(e Entry, i int) (Entry, *RunHeader) {
	tail, _ := w.Queue.Cursors()
	return e, w.headers.of(e, tail+uint64(i))
}

// Unread yields the buffers of the unread entries, oldest first. Check them as for [LaneWriter.EntryAt].
func (w *LaneWriter) Unread() iter.Seq[slab.ID] {
	return func(yield func(slab.ID) bool) {
		if w.FIFO == nil {
			for i := range w.Ring.Len() {
				e, header := w.EntryAt(i)
				if !yield(header.BufferID(e)) {
					return
				}
			}
			return
		}
		i := 0
		for e := range w.FIFO.Unread() {
			_, header := w.withHeader(e, i)
			if !yield(header.BufferID(e)) {
				return
			}
			i++
		}
	}
}

// NextReturn returns samples that the subscriber has handed back since the last call, and whether
// there were any. An impossible return comes out as one with no units.
//
// The last Released return stays in the queue, since the subscriber may merge more into it.
func (w *LaneWriter) NextReturn() (slab.Set, ReturnKind, bool) {
	for {
		// Load the successor's stamp first: once there is one, this return's units are final.
		_, successorAhead := w.returns.At(w.returns.Position() + 1)
		entry, ahead := w.returns.At(w.returns.Position())
		if ahead != 0 {
			return slab.Set{}, Released, ahead > 0
		}
		final := successorAhead == 0
		units := atomic.LoadUint64(&entry.Units) // pairs with the store in LaneReader.MergeRelease
		kind := entry.Kind
		unread := slab.Set{Block: entry.Block, Units: units &^ w.unitsRead}
		w.unitsRead = units
		if final || kind != Released {
			w.returns.Skip(1)
			w.unitsRead = 0
			if fault.Enabled {
				fault.At("loan/return-taken")
			}
		}
		if unread.Units != 0 || units == 0 {
			return unread, kind, true
		}
		if !final {
			return slab.Set{}, Released, false
		}
	}
}
