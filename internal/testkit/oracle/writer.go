package oracle

import (
	"context"

	"github.com/samepage-ipc/samepage/ipc"
)

// Writer publishes labelled samples, on one goroutine at a time.
type Writer struct {
	journal *Journal
	id      int
	last    [Priorities]uint64
}

// Writer returns a writer for an ID that is new, or whose last writer has finished or been marked dead.
func (j *Journal) Writer(id int) *Writer { return &Writer{journal: j, id: id} }

// Message is one call's worth of samples.
type Message struct {
	Size       int // [MinSize] if less
	Batch      int // the most samples; 0 is a single Loan and Publish
	Priority   int
	Attachment []byte
}

func (m Message) size() int { return max(m.Size, MinSize) }

func (m Message) options() (opts []ipc.Option) {
	if m.Priority != 0 {
		opts = append(opts, ipc.WithPriority(m.Priority))
	}
	if m.Attachment != nil {
		opts = append(opts, ipc.WithAttachment(m.Attachment))
	}
	return opts
}

// Publish loans, fills and publishes.
func (w *Writer) Publish(ctx context.Context, pub *ipc.Publisher, m Message) error {
	if m.Batch == 0 {
		loan, err := pub.Loan(ctx, m.size())
		if err != nil {
			return err
		}
		return w.send(m, func() (int, error) { return pub.Publish(ctx, loan, m.options()...) }, loan.Bytes())
	}
	loans := make([]ipc.Loan, m.Batch)
	n, err := pub.LoanBatch(ctx, m.size(), loans)
	if err != nil {
		return err
	}
	payloads := make([][]byte, n)
	for i := range payloads {
		payloads[i] = loans[i].Bytes()
	}
	return w.send(m, func() (int, error) { return pub.PublishBatch(ctx, loans[:n], m.options()...) }, payloads...)
}

// Put publishes one sample with [ipc.Session.Put].
func (w *Writer) Put(ctx context.Context, s *ipc.Session, m Message) error {
	payload := make([]byte, m.size())
	return w.send(m, func() (int, error) { return s.Put(ctx, Key, payload, m.options()...) }, payload)
}

// send labels the payloads, and records the start and the outcome of their publish.
func (w *Writer) send(m Message, publish func() (int, error), payloads ...[]byte) error {
	s := &w.journal.byWriter[w.id]
	last := &w.last[m.Priority]
	l := label{id: uint64(w.id), priority: uint64(m.Priority), number: s.begun.Load(), after: w.journal.load(returned)}
	for _, payload := range payloads {
		l.number++
		l.previous = *last
		*last = l.number
		l.write(payload)
	}
	s.begun.Swap(l.number)
	if _, err := publish(); err != nil {
		*last = 0
		w.journal.MarkDead(w.id)
		return err
	}
	s.returned.Swap(l.number)
	s.settled.Swap(l.number)
	return nil
}
