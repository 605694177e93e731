package testkit

import (
	"context"
	"sync"
	"testing"
	"time"
)

// Timeout bounds every wait. Only a failing test should ever reach it.
const Timeout = 60 * time.Second

// Context returns a context that ends with the test, or after [Timeout].
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Timeout)
	t.Cleanup(cancel)
	return ctx
}

// Cancelled returns a context that has already ended.
func Cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// Eventually polls until cond holds, and stops the test if it never does.
func Eventually(t testing.TB, cond func() bool) {
	t.Helper()
	if !poll(cond) {
		t.Fatalf("the condition is still false after %v", Timeout)
	}
}

// poll reports whether cond came to hold within [Timeout].
func poll(cond func() bool) bool {
	deadline := time.Now().Add(Timeout)
	for !cond() {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(time.Millisecond)
	}
	return true
}

// Pending is a call that is waiting in a goroutine of its own.
type Pending struct {
	t      testing.TB
	result chan error
}

// Blocked starts a call, and returns once it has begun to wait; see [Watch]. It
// stops the test if the call returns instead.
func Blocked(ctx context.Context, t testing.TB, call func(context.Context) error) Pending {
	t.Helper()
	watched, waiting := Watch(ctx)
	p := Pending{t, make(chan error, 1)}
	go func() { p.result <- call(watched) }()
	select {
	case <-waiting:
	case err := <-p.result:
		t.Fatalf("the call returned %v instead of waiting", err)
	}
	return p
}

// Wait waits for the call to return, and returns its error.
func (p Pending) Wait() error {
	p.t.Helper()
	select {
	case err := <-p.result:
		return err
	case <-time.After(Timeout):
		p.t.Fatal("the call is still waiting")
		return nil
	}
}

// Watch wraps a context, and closes waiting when the wrapper is first asked for
// its Done channel. That is how a call shows that it is about to sleep.
func Watch(ctx context.Context) (watched context.Context, waiting <-chan struct{}) {
	c := &watchedContext{Context: ctx, waiting: make(chan struct{})}
	return c, c.waiting
}

type watchedContext struct {
	context.Context
	once    sync.Once
	waiting chan struct{}
}

func (c *watchedContext) Done() <-chan struct{} {
	c.once.Do(func() { close(c.waiting) })
	return c.Context.Done()
}
