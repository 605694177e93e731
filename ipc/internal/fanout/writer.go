package fanout

import (
	"github.com/samepage-ipc/samepage/internal/slab"
	_ "github.com/samepage-ipc/samepage/internal/spsc" // or the compiler cannot inline it into ring and fifo
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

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

// updateRingRoom works out how far the open run can go before some Ring must be looked at.
func (w *Writer) updateRingRoom() {
	w.ringRoom = link.MaxRun
	for _, ln := range w.lanes {
		w.ringRoom = min(w.ringRoom, w.count+ln.knownRoom())
	}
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
