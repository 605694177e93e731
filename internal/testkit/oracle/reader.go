package oracle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/samepage-ipc/samepage/ipc"
)

// A reader's verdicts wrap these.
var (
	ErrTorn    = errors.New("a sample is not what was written")
	ErrCount   = errors.New("promise 3, delivered or counted, is broken")
	ErrOrder   = errors.New("promise 4, order, is broken")
	ErrChanged = errors.New("promise 5, a held sample never changes, is broken")
)

// Reader checks one subscriber, on one goroutine at a time.
type Reader struct {
	Subscriber *ipc.Subscriber

	journal  *Journal
	id       int
	lossless bool

	declared positions             // later samples began after the declaration
	passed   [Priorities]positions // what can no longer come in order
	last     [Priorities]positions
	newest   [MaxIDs]atomic.Uint64
	ended    map[ipc.Source]bool // of all that it has heard
	held     []heldSample

	received, missed uint64 // as the samples tell
	low, high        int64  // see audit
}

type heldSample struct {
	ipc.Sample
	label label
}

// Subscribe declares a subscriber, and returns its reader. What that verifies is counted
// under its ID. If lossless, any miss is an error.
func (j *Journal) Subscribe(s *ipc.Session, cfg ipc.SubscriberConfig, id int, lossless bool) (*Reader, error) {
	r := &Reader{journal: j, id: id, lossless: lossless, ended: map[ipc.Source]bool{}}
	before := j.totals()
	sub, err := s.DeclareSubscriber(Key, cfg)
	if err != nil {
		return nil, err
	}
	r.Subscriber = sub
	r.declared = j.load(begun)
	r.low = before.indeterminate - r.declared.sum()
	r.high = -before.settled
	return r, nil
}

// Receive waits for up to batch samples, or for one with Recv if batch is 0. It
// checks and holds them. A publisher's end is checked too, and is no error.
func (r *Reader) Receive(ctx context.Context, batch int) error {
	return r.take(func() ([]ipc.Sample, error) {
		if batch == 0 {
			return one(r.Subscriber.Recv(ctx))
		}
		samples := make([]ipc.Sample, batch)
		n, err := r.Subscriber.RecvBatch(ctx, samples)
		return samples[:n], err
	})
}

// Finish releases what is held, checks and releases all that waits, and audits.
func (r *Reader) Finish() error {
	for {
		if err := r.Release(0); err != nil {
			return err
		}
		err := r.take(func() ([]ipc.Sample, error) { return one(r.Subscriber.TryRecv()) })
		if errors.Is(err, ipc.ErrEmpty) {
			return r.Audit()
		}
		if err != nil {
			return err
		}
	}
}

func one(sample ipc.Sample, err error) ([]ipc.Sample, error) { return []ipc.Sample{sample}, err }

// take calls receive, and checks the samples or the end that it returns.
func (r *Reader) take(receive func() ([]ipc.Sample, error)) error {
	queued := r.journal.load(returned)
	samples, err := receive()
	if end, ok := errors.AsType[*ipc.EndError](err); ok {
		return r.end(end.Source)
	}
	if err != nil {
		return err
	}
	for _, sample := range samples {
		if err := r.check(sample, queued); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) end(source ipc.Source) error {
	if r.ended[source] {
		return fmt.Errorf("%w: a publisher ended twice", ErrOrder)
	}
	r.ended[source] = true
	return nil
}

// check verifies and holds a sample. Its receive began after the publishes in queued had returned.
func (r *Reader) check(sample ipc.Sample, queued positions) error {
	l, intact := readLabel(sample.Payload())
	r.held = append(r.held, heldSample{sample, l})
	switch {
	case !intact || int(l.priority) != sample.Priority():
		return fmt.Errorf("%w: %d bytes at priority %d, labelled %+v", ErrTorn, len(sample.Payload()), sample.Priority(), l)
	case r.ended[sample.Source()]:
		return fmt.Errorf("%w: %+v came after its publisher's end", ErrOrder, l)
	case l.number <= r.passed[l.priority][l.id]:
		return fmt.Errorf("%w: %+v came twice, or after one that it should precede", ErrOrder, l)
	case r.lossless && l.previous > max(r.declared[l.id], r.last[l.priority][l.id]):
		return fmt.Errorf("%w: %+v came without the previous one", ErrCount, l)
	}
	r.passed[l.priority].raise(l.after)
	r.passed[l.priority][l.id] = l.number
	r.last[l.priority][l.id] = l.number
	for higher := l.priority + 1; higher < Priorities; higher++ {
		r.passed[higher].raise(l.after)
		r.passed[higher].raise(queued)
	}
	r.ended[sample.Source()] = false
	r.received++
	r.missed += sample.Missed()
	r.newest[l.id].Store(max(l.number, r.newest[l.id].Load()))
	r.journal.verified[r.id].Add(1)
	return nil
}

// raise moves each position forward to at least the one in to.
func (p *positions) raise(to positions) {
	for i := range p {
		p[i] = max(p[i], to[i])
	}
}

// Newest returns the highest number received from a writer. Any goroutine may call it.
func (r *Reader) Newest(id int) uint64 { return r.newest[id].Load() }

// Unended returns how many publishers have been heard, and have not been seen to end.
func (r *Reader) Unended() (n int) {
	for _, ended := range r.ended {
		if !ended {
			n++
		}
	}
	return n
}

// Release verifies every held sample again, and releases all but the oldest keep.
func (r *Reader) Release(keep int) (err error) {
	for i, h := range r.held {
		if l, intact := readLabel(h.Payload()); !intact || l != h.label {
			err = fmt.Errorf("%w: %+v is now %+v, and its checksum holds: %t", ErrChanged, h.label, l, intact)
		}
		if i >= keep {
			h.Release()
		}
	}
	r.held = slices.Delete(r.held, min(keep, len(r.held)), len(r.held))
	return err
}
