package fanout

import (
	"testing"

	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/internal/testkit"
)

func newStore(t *testing.T) *sampleStore {
	t.Helper()
	s := new(sampleStore)
	testkit.OK(t, s.open(&Config{PoolBytes: 1 << 20}))
	t.Cleanup(func() { s.segment.view.Close(); s.segment.closeFile() })
	return s
}

func newBuffer(p *slab.Pool) slab.Buffer { return testkit.Must(p.Loan(slab.Align)).Share() }

// chargeNew gives a ledger n new buffers, which lie in one block.
func chargeNew(l *ledger, n int) (all slab.Set) {
	for range n {
		one := newBuffer(l.store.payloads).ID().Set()
		all = slab.Set{Block: one.Block, Units: all.Units | one.Units}
	}
	l.charge(all, n*slab.Align)
	return all
}

func TestALedgerSettlesOnlyWhatItIsOwed(t *testing.T) {
	l := ledger{store: newStore(t)}
	all := chargeNew(&l, 3)
	first, rest := all.First().Set(), slab.Set{Block: all.Block, Units: all.Units &^ all.First().Set().Units}
	testkit.Equal(t, "settled", l.settle(first), true)
	for name, set := range map[string]slab.Set{
		"nothing":           {Block: all.Block},
		"one of them twice": all,
		"another block":     {Block: all.Block + 1000, Units: rest.Units},
	} {
		testkit.Equal(t, "settled "+name, l.settle(set), false)
	}
	testkit.Equal(t, "count", l.count, 2)
	testkit.Equal(t, "bytes", l.bytes, 2*slab.Align)
	testkit.Equal(t, "settled the rest", l.settle(rest), true)
	testkit.Equal(t, "in use", l.store.payloads.InUse(), 0)
}

func TestAPinOutlastsSettling(t *testing.T) {
	var bounded int
	l := ledger{store: newStore(t), boundedBytes: &bounded}
	job := chargeNew(&l, 1)
	l.pin(job.First())
	l.settle(job)
	testkit.Equal(t, "load", l.count, 0)
	testkit.Equal(t, "in use", l.store.payloads.InUse(), slab.Align)
	testkit.Equal(t, "unpinned", l.unpin(job.First()), true)
	testkit.Equal(t, "unpinned again", l.unpin(job.First()), false)

	more := chargeNew(&l, 4)
	l.pin(more.First())
	l.pin(more.First())
	l.settleAll()
	testkit.Equal(t, "bytes left anywhere", l.store.payloads.InUse()|l.bytes|bounded, 0)
}

func TestAnEnvelopeLastsAsLongAsItsLastPayload(t *testing.T) {
	s := newStore(t)
	envelope := newBuffer(s.envelopes)
	first := s.saveMeta(&sampleMeta{payload: newBuffer(s.payloads), envelope: envelope}).set()
	second := s.saveMeta(&sampleMeta{payload: newBuffer(s.payloads), envelope: envelope}).set()
	envelope.Release()
	s.release(first)
	testkit.Equal(t, "a freed payload's sample", s.metaOf(first.First()), nil)
	testkit.Equal(t, "envelope bytes", s.envelopes.InUse(), slab.Align)
	s.release(second)
	testkit.Equal(t, "envelope bytes at the end", s.envelopes.InUse(), 0)
}
