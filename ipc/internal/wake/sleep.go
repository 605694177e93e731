package wake

import (
	"context"
	"sync"
	"time"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/spin"
)

// Each wait here begins and ends within the handle's gate, and leaves it in between. The lock
// that a sleep is given is that gate, as the caller took it: as its user, or from the background.

// SpinUntil polls done for a moment, if spinning has been paying off, and returns its last
// answer. It leaves the gate, as its user, for the pause between polls.
func (w *Waiter) SpinUntil(pause time.Duration, done func() bool) bool {
	return w.Spinner.Until(func() bool {
		w.gate.Leave()
		if pause > 0 {
			spin.For(pause)
		}
		w.gate.Enter()
		return done()
	})
}

// epoch is the state of a waiter before a goroutine's last look. A sleep ends at once if that
// has changed since, so nothing is lost between the look and the sleep.
type epoch struct{ notifications, generation uint64 }

// SleepUntil sleeps until look reports done, or returns the context's error. Before each sleep it
// calls arm, which asks peers for a flag, and then looks once more. Look may also name a time at
// which to call it again. The protocol is modelled in models/wake.pml.
func (w *Waiter) SleepUntil(ctx context.Context, lock sync.Locker, arm func(), look func() (done bool, again time.Time)) error {
	for {
		since := epoch{w.notifications.Load(), w.Generation()}
		arm()
		if fault.Enabled {
			fault.At("wait/armed")
		}
		done, again := look()
		if done {
			return nil
		}
		lock.Unlock()
		w.hub.sleep(ctx, w, since, again)
		lock.Lock()
		if err := ctx.Err(); err != nil {
			return err
		}
		if done, _ := look(); done { // before arming, which would cost the peer a flag
			return nil
		}
	}
}

// SleepRechecking is SleepUntil for a publisher, which also looks again on a timer. Look may say
// how soon to call it at the latest. The caller tells from its own state whether the context ended first.
//
// A subscriber takes and releases with no barrier, so one that does so just as it is armed can miss
// that, and be missed. Its store lands within nanoseconds, and the timer finds it (models/room.pml).
func (w *Waiter) SleepRechecking(ctx context.Context, lock sync.Locker, arm func(), look func() (done bool, within time.Duration)) {
	var timer recheckTimer
	armAndTime := func() {
		arm()
		timer.advance()
	}
	_ = w.SleepUntil(ctx, lock, armAndTime, func() (bool, time.Time) {
		done, within := look()
		if within > 0 && within < timer.interval {
			return done, time.Now().Add(within)
		}
		return done, timer.deadline
	})
}

// The first recheck comes soon after arming, and each further one eight times later.
const (
	firstRecheck   = time.Millisecond
	longestRecheck = time.Second
)

type recheckTimer struct {
	interval time.Duration
	deadline time.Time
}

// advance sets the next deadline. A sleep that was woken before the last one has used up its
// request for a flag, so the present request is new and starts over.
func (t *recheckTimer) advance() {
	now := time.Now()
	if t.deadline.IsZero() || now.Before(t.deadline) {
		t.interval = firstRecheck
	} else {
		t.interval = min(8*t.interval, longestRecheck)
	}
	t.deadline = now.Add(t.interval)
}
