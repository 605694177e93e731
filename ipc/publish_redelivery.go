package ipc

import (
	"context"
	"sync"
	"time"

	"github.com/samepage-ipc/samepage/internal/gate"
	"github.com/samepage-ipc/samepage/ipc/internal/discovery"
	"github.com/samepage-ipc/samepage/ipc/internal/fanout"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
)

// redeliveryLoop is a goroutine that drives a publisher's redeliverer, so that a job reaches another member
// even if the user makes no call. It lives only while there may be something to redeliver.
type redeliveryLoop struct {
	running bool // within the gate

	gate        *gate.Gate
	waiter      *wake.Waiter
	node        *discovery.Node
	redeliverer *fanout.Redeliverer
	catchUp     func(sync.Locker) error // the publisher's
}

// start starts the goroutine, or has it look again. It runs within the gate.
func (r *redeliveryLoop) start() {
	if r.running {
		r.waiter.Notify()
		return
	}
	r.running = true
	r.node.Go(r.run)
}

func (r *redeliveryLoop) run() {
	r.gate.Lock()
	defer r.gate.Unlock()
	r.waiter.SleepRechecking(context.Background(), r.gate, r.redeliverer.Arm, func() (done bool, within time.Duration) {
		_ = r.catchUpAndStep(r.gate) // a failure is for the next publish to report
		return !r.redeliverer.HasWork(), 0
	})
	r.running = false
}

// catchUpAndStep redelivers or drops what it can. It does so only if the publisher can catch up first, or it might
// drop jobs whose next member has been declared already. It runs within the gate, which the lock stands for.
func (r *redeliveryLoop) catchUpAndStep(lock sync.Locker) error {
	if err := r.catchUp(lock); err != nil {
		return err
	}
	if moved := r.redeliverer.Step(); moved {
		r.waiter.Notify()
	}
	return nil
}
