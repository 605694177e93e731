// Package lazyctx makes contexts that cost almost nothing unless a wait sleeps on them.
//
// Deriving a context allocates, and may start a timer, which together cost several publishes.
// Most calls never sleep, and one that does must first ask for Done. A [Context] therefore
// derives the real one only then, and is reused if that never happens.
package lazyctx

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Options says what ends a [Context]. Every field is optional.
type Options struct {
	// Parent ends the context, and gives it its values and deadline.
	Parent context.Context
	// Also is a second context that ends it.
	Also context.Context
	// Timeout, if positive, ends the context that long after it has started.
	Timeout time.Duration
	// Observer is told when the context starts.
	Observer Observer
}

// Observer learns that a wait is about to sleep.
type Observer interface {
	// Started runs once, in the goroutine that starts the context. It gets the derived context
	// and the means to end it. [Context.Release] calls stop, unless that is nil.
	Started(ctx context.Context, cancel func()) (stop func())
}

// Context is the context of one call. It starts, by deriving a real context, at the first
// call of Done or Deadline.
type Context struct {
	options Options

	once    sync.Once
	started atomic.Bool // stored after the fields below; Err, Value and Release load it before them

	derived      context.Context
	cancel       func()
	detachAlso   func() bool
	stopObserver func()
}

var unstarted = sync.Pool{New: func() any { return new(Context) }}

// New returns a context, which the caller must release when its call has returned.
func New(options Options) *Context {
	c := unstarted.Get().(*Context)
	c.options = options
	return c
}

// Release ends the context. One that has not started is reused, so nothing may refer to it
// afterwards. One that has started is not, since a goroutine that waited may still hold it.
func (c *Context) Release() {
	if !c.started.Load() {
		c.options = Options{}
		unstarted.Put(c)
		return
	}
	c.cancel()
	if c.detachAlso != nil {
		c.detachAlso()
	}
	if c.stopObserver != nil {
		c.stopObserver()
	}
}

// Done starts the context, and returns the channel that is closed when it ends.
func (c *Context) Done() <-chan struct{} {
	c.once.Do(c.start)
	return c.derived.Done()
}

// Deadline starts the context, since that is when its timeout begins, and returns its deadline.
func (c *Context) Deadline() (time.Time, bool) {
	c.once.Do(c.start)
	return c.derived.Deadline()
}

// Err returns why the context has ended, or nil. It does not start the context.
func (c *Context) Err() error {
	if c.started.Load() {
		return c.derived.Err()
	}
	if parent := c.options.Parent; parent != nil {
		if err := parent.Err(); err != nil {
			return err
		}
	}
	if also := c.options.Also; also != nil {
		return also.Err()
	}
	return nil
}

// Value returns the parent's value for a key. After the start it also lets package context find
// the derived context, and so watch it without a goroutine.
func (c *Context) Value(key any) any {
	if c.started.Load() {
		return c.derived.Value(key)
	}
	return c.parent().Value(key)
}

func (c *Context) parent() context.Context {
	if c.options.Parent == nil {
		return context.Background()
	}
	return c.options.Parent
}

func (c *Context) start() {
	if c.options.Timeout > 0 {
		c.derived, c.cancel = context.WithTimeout(c.parent(), c.options.Timeout)
	} else {
		c.derived, c.cancel = context.WithCancel(c.parent())
	}
	if c.options.Also != nil {
		c.detachAlso = context.AfterFunc(c.options.Also, c.cancel)
	}
	if c.options.Observer != nil {
		c.stopObserver = c.options.Observer.Started(c.derived, c.cancel)
	}
	c.started.Store(true)
}
