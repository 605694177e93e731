package ipc

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/samepage-ipc/samepage/internal/gate"
	"github.com/samepage-ipc/samepage/ipc/internal/fanout"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
)

const (
	// A page goes back to the kernel once it has been unused for two whole periods, so after 1.5 to 2.25 s.
	decayPeriod = 750 * time.Millisecond
	// decayGrace is how long a busy publisher has to do the work within one of its own calls.
	// Taking the gate from it would cost a system call that interrupts every thread.
	decayGrace = 250 * time.Millisecond
)

// decayTimer has a publisher give its idle pages back to the kernel, once in each period. It runs only
// while that could free something. Its methods run within the gate, except for onTimer.
type decayTimer struct {
	timer   *time.Timer
	firedAt time.Time   // writer: onTimer, before it sets due
	due     atomic.Bool // set by onTimer, and cleared within the gate

	gate    *gate.Gate
	waiter  *wake.Waiter
	out     *fanout.Fanout
	catchUp func(sync.Locker) error // the publisher's, which calls stepIfDue at any flag
}

func (d *decayTimer) start() {
	if d.timer == nil {
		d.timer = time.AfterFunc(decayPeriod-decayGrace, d.onTimer)
	} else {
		d.timer.Reset(decayPeriod - decayGrace)
	}
}

func (d *decayTimer) stop() {
	if d.timer != nil {
		d.timer.Stop()
	}
}

// onTimer raises the publisher's flag, so that its next call does the work. If none comes in time, it does that itself.
func (d *decayTimer) onTimer() {
	d.firedAt = time.Now()
	d.due.Store(true)
	d.waiter.FlagSelf() // after the store; pairs with TakeFlags, which precedes the load in stepIfDue
	time.Sleep(decayGrace)
	if d.due.Load() {
		d.gate.Lock()
		defer d.gate.Unlock()
		_ = d.catchUp(d.gate) // a failure is for the next publish to report
		d.stepIfDue()
	}
}

// stepIfDue does a period's work if the timer has asked for that, and sets the timer again if there may be more.
func (d *decayTimer) stepIfDue() {
	if !d.due.Load() {
		return
	}
	d.due.Store(false)
	if d.out.Stopped() {
		return
	}
	if again := d.out.Decay.Step(); again {
		d.timer.Reset(time.Until(d.firedAt.Add(decayPeriod)))
	}
}
