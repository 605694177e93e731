package main

// #include "private.h"
import "C"

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samepage-ipc/samepage/internal/tentative"
)

// patience is the context of one call. Most calls never sleep, so it makes its
// timer, and watches for signals, only when first asked for Done.
type patience struct {
	parent  context.Context
	timeout time.Duration
	options *C.sp_options // or nil
	once    sync.Once
	asleep  atomic.Bool
	ctx     context.Context
	stop    func()
}

var (
	spare = sync.Pool{New: func() any { return new(patience) }}

	expired, _ = context.WithDeadline(context.Background(), time.Time{})
)

// within returns the context for a timeout. Pass it to finish afterwards.
func within(timeout C.int64_t, options *C.sp_options) context.Context {
	return during(context.Background(), timeout, options)
}

// during is within, for a wait that also ends with a parent.
func during(parent context.Context, timeout C.int64_t, options *C.sp_options) context.Context {
	switch {
	case timeout == 0:
		return expired
	case timeout < 0 && (options == nil || !bool(options.interruptible) && options.before_sleep == nil):
		return parent
	}
	p := spare.Get().(*patience)
	p.parent, p.timeout, p.options = parent, time.Duration(timeout), options
	return p
}

// forLoan marks the context of a loan whose caller will ask again.
func forLoan(ctx context.Context, retrying C.bool) context.Context {
	switch {
	case !bool(retrying):
		return ctx
	case ctx == expired:
		return tentative.Now
	}
	return tentative.With(ctx)
}

func finish(ctx context.Context) {
	if p, ok := ctx.(*patience); ok && p.asleep.Load() {
		p.stop()
	} else if ok {
		p.parent, p.options = nil, nil
		spare.Put(p)
	}
}

func (p *patience) Deadline() (time.Time, bool) { return p.started().Deadline() }
func (p *patience) Done() <-chan struct{}       { return p.started().Done() }
func (p *patience) Value(key any) any           { return p.started().Value(key) }

func (p *patience) Err() error {
	if !p.asleep.Load() {
		return nil
	}
	return p.ctx.Err()
}

func (p *patience) started() context.Context {
	p.once.Do(func() {
		var cancel func()
		p.ctx, cancel = limited(p.parent, p.timeout)
		if p.stop = cancel; p.options != nil && p.options.interruptible {
			p.stop = cancelOnSignal(p.ctx, cancel)
		}
		if p.options != nil && p.options.before_sleep != nil {
			C.run_before_sleep(p.options)
		}
		p.asleep.Store(true)
	})
	return p.ctx
}

func limited(parent context.Context, timeout time.Duration) (context.Context, func()) {
	if timeout < 0 {
		return context.WithCancel(parent)
	}
	return context.WithTimeout(parent, timeout)
}

// interrupting applies options to a wait that has a context already, until stop.
func interrupting(options *C.sp_options, cancel func()) (stop func()) {
	ctx := within(C.SP_FOREVER, options)
	detach := context.AfterFunc(ctx, cancel)
	return func() {
		detach()
		finish(ctx)
	}
}

// signalPoll is how late a signal may be noticed. Its handler cannot call into Go.
const signalPoll = 20 * time.Millisecond

var watchers struct {
	sync.Mutex
	count int
}

func cancelOnSignal(ctx context.Context, cancel func()) (stop func()) {
	watchers.Lock()
	defer watchers.Unlock()
	before := C.signals_seen()
	watchers.count++
	C.watch_signals()
	go func() {
		defer cancel()
		for tick := time.Tick(signalPoll); C.signals_seen() == before; {
			select {
			case <-tick:
			case <-ctx.Done():
				return
			}
		}
	}()
	return func() {
		cancel()
		watchers.Lock()
		defer watchers.Unlock()
		if watchers.count--; watchers.count == 0 {
			C.unwatch_signals()
		}
	}
}
