package oracle

import (
	"fmt"

	"github.com/samepage-ipc/samepage/ipc"
)

// totals are the journal's counts, summed over all writers.
type totals struct{ indeterminate, settled int64 }

func (j *Journal) totals() totals {
	return totals{j.load(indeterminate).sum(), j.load(settled).sum()}
}

// Audit checks the subscriber's counts against the journal.
func (r *Reader) Audit() error { return r.audit(r.Subscriber.Stats) }

// audit checks the counts while publishing goes on. Between any two looks, their total
// must grow by at least the samples whose publish began and succeeded between
// them, and by at most those whose publish overlapped them. low and high keep the
// tightest of those bounds over all earlier looks, the declaration included.
func (r *Reader) audit(look func() ipc.SubscriberStats) error {
	before := r.journal.totals()
	stats := look()
	started := r.journal.load(begun).sum()
	unsure := r.journal.load(indeterminate).sum()

	total := int64(stats.Received+stats.Missed) + int64(stats.Waiting)
	least := r.low + before.settled - unsure
	most := r.high + started
	switch {
	case total < least || total > most:
		return fmt.Errorf("%w: %+v add up to %d, but between %d and %d were published to it", ErrCount, stats, total, least, most)
	case stats.Received != r.received || stats.Held != len(r.held) || stats.Missed < r.missed:
		return fmt.Errorf("%w: %+v, but it has received %d, holds %d and was told of %d misses",
			ErrCount, stats, r.received, len(r.held), r.missed)
	case r.lossless && stats.Missed != 0:
		return fmt.Errorf("%w: a lossless subscriber has %+v", ErrCount, stats)
	}
	r.low = max(r.low, total-started+before.indeterminate)
	r.high = min(r.high, total-before.settled)
	return nil
}
