package spsc

import (
	"context"
	"time"

	"github.com/samepage-ipc/samepage/internal/spin"
	"github.com/samepage-ipc/samepage/shm"
)

type waiter struct {
	spin    spin.Policy
	sleeper shm.Sleeper
}

func (w *waiter) await(ctx context.Context, bell *shm.Bell, ready func() bool) error {
	if ready() || w.spin.Until(ready) || w.sleeper.Sleep(ctx, bell, time.Time{}, ready) {
		return nil
	}
	return ctx.Err()
}
