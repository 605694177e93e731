package main

import (
	"context"
	"time"

	"github.com/samepage-ipc/samepage/ipc"
)

// stream draws frames straight into shared memory, as fast as they are verified.
func stream(ctx context.Context, session *ipc.Session, duration time.Duration) error {
	// Two slots: one frame is drawn while the other is checked.
	pub, err := session.DeclarePublisher(key, ipc.PublisherConfig{Slots: 2, SlotBytes: frameBytes})
	if err != nil {
		return err
	}
	if err := pub.WaitSubscribers(ctx, 1); err != nil {
		return err
	}
	start := time.Now()
	for number := uint64(1); ctx.Err() == nil; number++ {
		loan, err := pub.Loan(ctx, frameBytes)
		if err != nil {
			return err
		}
		draw(loan.Bytes(), number)
		if _, err := pub.Publish(ctx, loan); err != nil {
			return err
		}
		if time.Since(start) >= duration {
			return pub.End()
		}
	}
	return ctx.Err()
}
