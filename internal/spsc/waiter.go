package spsc

import (
	"context"
	"time"

	"github.com/samepage-ipc/samepage/internal/spin"
	"github.com/samepage-ipc/samepage/shm"
)

// waiter is how one end of a queue waits for the other.
type waiter struct {
	spin    spin.Policy
	sleeper shm.Sleeper
}

// await spins and then sleeps until ready reports true, or returns the context's error.
func (w *waiter) await(ctx context.Context, bell *shm.Bell, ready func() bool) error {
	if ready() || w.spin.Until(ready) || w.sleeper.Sleep(ctx, bell, time.Time{}, ready) {
		return nil
	}
	return ctx.Err()
}
