package oracle

import (
	"fmt"

	"github.com/samepage-ipc/samepage/ipc"
)

// totals are the book's, over all seats, before a look at a subscriber.
type totals struct{ doubted, settled int64 }

func (b *Book) before() totals { return totals{b.load(doubted).sum(), b.load(settled).sum()} }

// Audit checks the subscriber's counts against the book.
func (r *Reader) Audit() error { return r.audit(r.Subscriber.Stats) }

// audit needs nobody to stand still. Between any two looks, the subscriber's total
// must grow by at least the samples whose publish began and succeeded between
// them, and by at most those whose publish overlapped them. low and high keep the
// tightest of those bounds over all earlier looks, the declaration included.
func (r *Reader) audit(look func() ipc.SubscriberStats) error {
	before := r.book.before()
	stats := look()
	started, unsure := r.book.load(begun).sum(), r.book.load(doubted).sum()

	total := int64(stats.Received+stats.Missed) + int64(stats.Waiting)
	switch least, most := r.low+before.settled-unsure, r.high+started; {
	case total < least || total > most:
		return fmt.Errorf("%w: %+v add up to %d, but between %d and %d were published to it", ErrCount, stats, total, least, most)
	case stats.Received != r.received || stats.Held != len(r.held) || stats.Missed < r.missed:
		return fmt.Errorf("%w: %+v, but it has received %d, holds %d and was told of %d misses",
			ErrCount, stats, r.received, len(r.held), r.missed)
	case r.lossless && stats.Missed != 0:
		return fmt.Errorf("%w: a lossless subscriber has %+v", ErrCount, stats)
	}
	r.low, r.high = max(r.low, total-started+before.doubted), min(r.high, total-before.settled)
	return nil
}
