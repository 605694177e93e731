package fanout

import (
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/alias"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// prepared is a loan and its run, made in advance. A large sample has a block and so a run
// to itself. For a publisher that keeps to one size, that work is done while subscribers
// are busy with the sample before. Closing the run gives it all up.
type prepared struct {
	ready, lent bool
	loan        slab.Loan
	size        int    // of the last such sample
	route       *Route // nil if there is only a loan
}

func (p *prepared) cancel() {
	if !p.lent {
		p.loan.Discard()
	}
	p.ready, p.route = false, nil
}

// prepare follows the sending of a sample that has ended its run. The next run can be
// foreseen only if the sample had no options.
func (w *Writer) prepare(m *Message, size int, withRun bool) {
	p := &w.prepared
	if size != p.size || alias.Enabled || w.payloads.CanCut(size, w.payloads.Units(size)) {
		p.size = size
		return
	}
	loan, ok := w.payloads.LoanResident(size)
	if !ok && w.f.Links.unharvested > 0 {
		w.f.Links.harvest()
		loan, ok = w.payloads.LoanResident(size)
	}
	if !ok {
		return
	}
	if withRun && m.Route.current(&w.f.Router) && w.admit(m, 1) > 0 && m.Route.current(&w.f.Router) {
		next := sample{buffer: loan.Preview(), topic: m.Topic, sequence: w.sequence + 1}
		w.openRun(&next, link.FlagSingle)
		w.row, w.uncharged.Units, p.route = loan.Row(), 0, m.Route
	}
	p.ready, p.lent, p.loan = true, false, loan
}

// TakePrepared returns the loan that has been made in advance, if there is one of that size.
func (w *Writer) TakePrepared(size int) (slab.Loan, bool) {
	p := &w.prepared
	if !p.ready || p.lent || size != p.size {
		return slab.Loan{}, false
	}
	p.lent = true
	return p.loan, true
}

// IsPrepared reports whether a loan is the one made in advance, and can go out as was foreseen.
func (w *Writer) IsPrepared(l slab.Loan) bool {
	p := &w.prepared
	return p.route != nil && l == p.loan && w.Doubt(l) == 0 && len(l.Bytes()) == p.size
}

// SendPrepared publishes a loan that IsPrepared.
func (w *Writer) SendPrepared(l slab.Loan) Outcome {
	m := Message{Topic: w.f.Topics.Own, Route: w.prepared.route}
	w.prepared.ready, w.prepared.route = false, nil
	for _, ln := range w.lanes {
		ln.out.Append(w.entries[0])
		ln.out.PrefetchReturns()
		if fault.Enabled {
			fault.At("publish/prepared")
		}
	}
	span, size := l.ShareInRow()
	w.sequence++
	w.bytes += uint64(size)
	w.uncharged.Units = 1 << (span % slab.BlockUnits)
	o := w.signal(true)
	w.charge()
	w.prepare(&m, size, true)
	w.f.Links.harvestIfDue()
	return o
}
