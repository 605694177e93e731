package fanout

import (
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/alias"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// lookahead is the next loan and the header of its run, made before the user asks. A large sample
// has a block, and so a run, to itself. For a publisher that keeps to one size, that work is
// done while subscribers are busy with the sample before.
type lookahead struct {
	ready bool // there is a loan
	lent  bool // the user has it
	loan  slab.Loan
	size  int    // of the last sample that had a run to itself
	route *Route // for which the headers have been written; nil if there is only a loan
}

func (a *lookahead) cancel() {
	if !a.lent {
		a.loan.Discard()
	}
	a.ready = false
	a.route = nil
}

// lookAhead makes the next loan, if the sample that has just ended its run had the same size as the one
// before. With withRun, which is for a sample that had no options, it writes the next run's headers too.
func (w *Writer) lookAhead(m *Message, size int, withRun bool) {
	a := &w.lookahead
	if size != a.size || alias.Enabled || w.payloads.CanCut(size, w.payloads.Units(size)) {
		a.size = size
		return
	}
	loan, ok := w.payloads.LoanResident(size)
	if !ok && w.links.sentBytes > 0 {
		w.links.reclaim()
		loan, ok = w.payloads.LoanResident(size)
	}
	if !ok {
		return
	}
	if withRun && w.router.isCurrent(m.Route) {
		room := w.selectLanes(m, 1) // which may cut a subscriber off, and so change the route
		if room > 0 && w.router.isCurrent(m.Route) {
			next := sampleMeta{payload: loan.Preview(), topic: m.Topic, sequence: w.sequence + 1}
			w.writeRunHeaders(&next, link.FlagSingle)
			w.row = loan.Row()
			w.uncharged.Units = 0 // nothing has been pushed
			a.route = m.Route
		}
	}
	a.ready = true
	a.lent = false
	a.loan = loan
}

// TakeLookahead returns the loan that has been made ahead, if there is one of that size.
func (w *Writer) TakeLookahead(size int) (slab.Loan, bool) {
	a := &w.lookahead
	if !a.ready || a.lent || size != a.size {
		return slab.Loan{}, false
	}
	a.lent = true
	return a.loan, true
}

// MatchesLookahead reports whether a loan is the one made ahead, and the headers written for it are still right.
func (w *Writer) MatchesLookahead(l slab.Loan) bool {
	a := &w.lookahead
	return a.route != nil && l == a.loan && w.SlowBits(l) == 0 && len(l.Bytes()) == a.size
}

// SendLookahead publishes a loan for which MatchesLookahead is true, and looks ahead again.
func (w *Writer) SendLookahead(l slab.Loan) Outcome {
	m := Message{Topic: w.topics.Default, Route: w.lookahead.route}
	w.lookahead.ready = false
	w.lookahead.route = nil
	for _, ln := range w.lanes {
		ln.out.Append(w.entries[0])
		ln.out.PrefetchReturns()
		if fault.Enabled {
			fault.At("publish/prepared")
		}
	}
	span, size := l.ShareInRow()
	w.sequence++
	w.payloadBytes += uint64(size)
	w.uncharged.Units = 1 << (span % slab.BlockUnits)
	o := w.signal(requeueIfRefused)
	w.chargeLedgers()
	w.lookAhead(&m, size, true)
	w.links.reclaimIfDue()
	return o
}
