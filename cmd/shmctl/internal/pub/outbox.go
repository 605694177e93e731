package pub

import (
	"context"
	"time"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
	"github.com/samepage-ipc/samepage/internal/tentative"
	"github.com/samepage-ipc/samepage/ipc"
)

// A batch is published once it has this many messages, or this many bytes.
const (
	maxBatchMessages = 256
	maxBatchBytes    = 64 << 10
)

// An outbox paces messages, and publishes them in batches. It publishes the batch that
// it has before any wait, so that no message is held back.
type outbox struct {
	publisher *ipc.Publisher
	options   []ipc.Option
	pacer     pacer

	batch      []ipc.Loan // filled, and not yet published
	batchBytes int
	published  int

	notes          render.Notes
	typedKey       string
	notedUnreached bool // only the first message that reaches nobody gets a note
}

func newOutbox(publisher *ipc.Publisher, config *Config) *outbox {
	o := &outbox{
		publisher: publisher,
		pacer:     pacer{rate: config.Rate},
		notes:     config.Notes,
		typedKey:  config.TypedKey,
	}
	if config.Priority != 0 {
		o.options = []ipc.Option{ipc.WithPriority(config.Priority)}
	}
	return o
}

// put joins the parts of one message in a loan, and adds that to the batch.
func (o *outbox) put(ctx context.Context, parts ...[]byte) error {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	loan, err := o.loan(ctx, size)
	if err != nil {
		return err
	}
	unfilled := loan.Bytes()
	for _, part := range parts {
		copied := copy(unfilled, part)
		unfilled = unfilled[copied:]
	}
	return o.add(ctx, loan, size)
}

// loan waits until the next message is due and there is memory for it, and returns that memory.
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
	// The first attempt does not wait, and its failure is not counted as a refused loan.
	// The second repeats any error that waiting cannot cure.
	if loan, err := o.publisher.Loan(tentative.Now, size); err == nil {
		return loan, nil
	}
	if err := o.flush(ctx); err != nil {
		return ipc.Loan{}, err
	}
	return o.publisher.Loan(ctx, size)
}

// add appends a filled loan to the batch, and publishes the batch if it is full.
func (o *outbox) add(ctx context.Context, loan ipc.Loan, size int) error {
	o.batch = append(o.batch, loan)
	o.batchBytes += size
	if len(o.batch) < maxBatchMessages && o.batchBytes < maxBatchBytes {
		return nil
	}
	return o.flush(ctx)
}

// flush publishes the batch. Its first and last messages go singly, because
// PublishBatch does not say whether anybody received them.
func (o *outbox) flush(ctx context.Context) error {
	batch := o.batch
	o.batch = o.batch[:0]
	o.batchBytes = 0
	if len(batch) == 0 {
		return nil
	}
	if err := o.publishOne(ctx, batch[0]); err != nil {
		return err
	}
	last := len(batch) - 1
	if last == 0 {
		return nil
	}
	n, err := o.publisher.PublishBatch(ctx, batch[1:last], o.options...)
	o.published += n
	if err != nil {
		return err
	}
	return o.publishOne(ctx, batch[last])
}

// publishOne publishes one message, and writes a note if it is the first to reach nobody.
func (o *outbox) publishOne(ctx context.Context, loan ipc.Loan) error {
	if err := ctx.Err(); err != nil { // Publish checks ctx only when it has to wait
		return err
	}
	reached, err := o.publisher.Publish(ctx, loan, o.options...)
	if err != nil {
		return err
	}
	o.published++
	if reached == 0 && !o.notedUnreached {
		o.noteUnreached()
	}
	return nil
}

func (o *outbox) noteUnreached() {
	o.notedUnreached = true
	if o.publisher.HasSubscribers() {
		o.notes.Printf("a message reached nobody: the subscribers to %q missed it ('shmctl doctor' tells why)", o.typedKey)
	} else {
		o.notes.Printf("a message reached nobody: no subscriber matches %q (--wait 1 waits for one)", o.typedKey)
	}
}
