package main

import (
	"context"
	"time"

	"github.com/samepage-ipc/samepage/internal/tentative"
	"github.com/samepage-ipc/samepage/ipc"
)

// A batch goes out once it has this many messages, or bytes.
const (
	batchMessages = 256
	batchBytes    = 64 << 10
)

// outbox paces messages and publishes them in batches.
type outbox struct {
	publisher *ipc.Publisher
	options   []ipc.Option
	pacer     pacer
	unheard   func(matched bool) // called for the first message that reaches nobody

	batch     []ipc.Loan
	bytes     int
	published int
}

// put adds one message, joined from parts.
func (o *outbox) put(ctx context.Context, parts ...[]byte) error {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	loan, err := o.loan(ctx, size)
	if err != nil {
		return err
	}
	into := loan.Bytes()
	for _, part := range parts {
		into = into[copy(into, part):]
	}
	return o.add(ctx, loan, size)
}

// loan waits until the next message is due, and there is memory for it.
func (o *outbox) loan(ctx context.Context, size int) (ipc.Loan, error) {
	if delay := o.pacer.next(time.Now); delay > 0 {
		due := time.After(delay)
		if err := o.flush(ctx); err != nil {
			return ipc.Loan{}, err
		}
		select {
		case <-due:
		case <-ctx.Done():
			return ipc.Loan{}, ctx.Err()
		}
	}
	if loan, err := o.publisher.Loan(tentative.Now, size); err == nil {
		return loan, nil
	}
	// The batch must not wait with us. Loan repeats any error that waiting cannot cure.
	if err := o.flush(ctx); err != nil {
		return ipc.Loan{}, err
	}
	return o.publisher.Loan(ctx, size)
}

func (o *outbox) add(ctx context.Context, loan ipc.Loan, size int) error {
	o.batch = append(o.batch, loan)
	if o.bytes += size; len(o.batch) < batchMessages && o.bytes < batchBytes {
		return nil
	}
	return o.flush(ctx)
}

// flush publishes the batch. Its first and last messages go singly, since only
// then is it known whether anybody got them.
func (o *outbox) flush(ctx context.Context) error {
	batch := o.batch
	o.batch, o.bytes = o.batch[:0], 0
	if len(batch) == 0 {
		return nil
	}
	if err := o.publish(ctx, batch[0]); err != nil || len(batch) == 1 {
		return err
	}
	last := len(batch) - 1
	n, err := o.publisher.PublishBatch(ctx, batch[1:last], o.options...)
	if o.published += n; err != nil {
		return err
	}
	return o.publish(ctx, batch[last])
}

func (o *outbox) publish(ctx context.Context, loan ipc.Loan) error {
	if err := ctx.Err(); err != nil { // Publish looks only when it has to wait
		return err
	}
	reached, err := o.publisher.Publish(ctx, loan, o.options...)
	if err != nil {
		return err
	}
	if o.published++; reached == 0 && o.unheard != nil {
		o.unheard(o.publisher.HasSubscribers())
		o.unheard = nil
	}
	return nil
}
