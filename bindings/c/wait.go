package main

// #include "private.h"
import "C"

import (
	"context"
	"sync"
	"time"

	"github.com/samepage-ipc/samepage/internal/lazyctx"
	"github.com/samepage-ipc/samepage/internal/tentative"
)

// expired is the context of every call with a timeout of 0.
var expired, _ = context.WithDeadline(context.Background(), time.Time{})

// callContext returns the context for a call's timeout and options, which may be nil. Pass it to
// releaseContext afterwards. It starts a timer, or watches for signals, only if the call sleeps.
func callContext(timeout C.int64_t, options *C.sp_options) context.Context {
	observer := observerFor(options)
	switch {
	case timeout == 0:
		return expired
	case timeout < 0 && observer == nil:
		return context.Background()
	}
	return lazyctx.New(lazyctx.Options{Timeout: time.Duration(timeout), Observer: observer})
}

// requestContext is callContext for a server's wait, which has no timeout and ends with its request.
func requestContext(request context.Context, options *C.sp_options) context.Context {
	observer := observerFor(options)
	if observer == nil {
		return request
	}
	return lazyctx.New(lazyctx.Options{Parent: request, Observer: observer})
}

// releaseContext frees what callContext or requestContext returned.
func releaseContext(ctx context.Context) {
	if lazy, ok := ctx.(*lazyctx.Context); ok {
		lazy.Release()
	}
}

// loanContext marks a call's context as tentative if its thread has called sp_set_retrying.
func loanContext(ctx context.Context, retrying C.bool) context.Context {
	switch {
	case !bool(retrying):
		return ctx
	case ctx == expired:
		return tentative.Now
	}
	return tentative.With(ctx)
}

// streamContext returns a context that outlasts the call which opens a stream.
func streamContext(timeout C.int64_t) (context.Context, context.CancelFunc) {
	if timeout < 0 {
		return context.WithCancel(context.Background())
	}
	return context.WithTimeout(context.Background(), time.Duration(timeout))
}

// applyWaitOptions applies a call's options to a wait that has a context already, which cancel
// ends. They apply until stop is called.
func applyWaitOptions(options *C.sp_options, cancel func()) (stop func()) {
	ctx := callContext(C.SP_FOREVER, options)
	detach := context.AfterFunc(ctx, cancel)
	return func() {
		detach()
		releaseContext(ctx)
	}
}

// waitOptions carries out what sp_options asks of a call that is about to sleep. It is only a
// pointer, so it fits in an interface without allocating.
type waitOptions struct{ options *C.sp_options }

// observerFor returns nil if the options ask nothing of a wait.
func observerFor(options *C.sp_options) lazyctx.Observer {
	if options == nil || !bool(options.interruptible) && options.before_sleep == nil {
		return nil
	}
	return waitOptions{options}
}

func (w waitOptions) Started(ctx context.Context, cancel func()) (stop func()) {
	if w.options.interruptible {
		stop = cancelOnSignal(ctx, cancel)
	}
	if w.options.before_sleep != nil {
		C.run_before_sleep(w.options)
	}
	return stop
}

// signalPoll is how late a signal may be noticed. It is polled for, since its handler cannot call into Go.
const signalPoll = 20 * time.Millisecond

// signalWatchers counts the interruptible waits that sleep. signals.c counts signals while there are any.
var signalWatchers struct {
	sync.Mutex
	count int
}

// cancelOnSignal ends a context once one of the program's handlers of SIGINT or SIGTERM has run.
// Call stop after the context has ended.
func cancelOnSignal(ctx context.Context, cancel func()) (stop func()) {
	signalWatchers.Lock()
	defer signalWatchers.Unlock()
	before := C.signals_seen()
	signalWatchers.count++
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
	return stopWatchingSignals
}

func stopWatchingSignals() {
	signalWatchers.Lock()
	defer signalWatchers.Unlock()
	signalWatchers.count--
	if signalWatchers.count == 0 {
		C.unwatch_signals()
	}
}
