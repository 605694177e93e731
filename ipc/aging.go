package ipc

import (
	"sync/atomic"
	"time"
)

// A page goes back to the kernel once it has been unused for two whole periods, so after 1.5 to 2.25 s.
const (
	agingPeriod = 750 * time.Millisecond
	// agingGrace is how long a busy publisher has to do the work within one of its own calls.
	// Taking the gate from it would cost a system call that interrupts every thread.
	agingGrace = 250 * time.Millisecond
)

// aging is the timer by which a publisher's pool is aged. It runs only while that could free something.
type aging struct {
	timer *time.Timer // within the gate
	asked time.Time   // writer: the timer, before it sets due
	due   atomic.Bool // set by the timer, and cleared within the gate
}

// beginAging runs within the gate.
func (p *Publisher) beginAging() {
	if p.aging.timer == nil {
		p.aging.timer = time.AfterFunc(agingPeriod-agingGrace, p.askToAge)
	} else {
		p.aging.timer.Reset(agingPeriod - agingGrace)
	}
}

func (p *Publisher) askToAge() {
	p.aging.asked = time.Now()
	p.aging.due.Store(true)
	p.waiter.FlagSelf() // after the store; pairs with the swap that follows TakeFlags
	time.Sleep(agingGrace)
	if p.aging.due.Load() {
		p.gate.Lock()
		defer p.gate.Unlock()
		_ = p.sync(&p.gate) // a failure is for the next publish to report
		p.ageIfDue()
	}
}

// ageIfDue runs within the gate.
func (p *Publisher) ageIfDue() {
	if !p.aging.due.Load() || !p.aging.due.Swap(false) || p.out.Closed() {
		return
	}
	if p.out.Lender.Age() {
		p.aging.timer.Reset(time.Until(p.aging.asked.Add(agingPeriod)))
	}
}
