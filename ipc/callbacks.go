package ipc

import (
	"runtime"
	"sync"
)

// callbacks runs the user's code, a logger or an OnDrop, in order and on a
// goroutine of its own. What calls for it holds locks that such code may need.
type callbacks struct {
	mu    sync.Mutex
	queue []func()
	idle  chan struct{} // closed when the goroutine ends; nil if there is none
}

// add queues a function, and starts the goroutine unless it runs.
func (c *callbacks) add(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue = append(c.queue, f)
	if c.idle == nil {
		c.idle = make(chan struct{})
		go c.run()
	}
}

// runName is how run appears in a traceback.
const runName = "github.com/samepage-ipc/samepage/ipc.(*callbacks).run"

func (c *callbacks) run() {
	f := c.next()
	defer func() {
		if f != nil { // it ended the goroutine, as testing's Fatal does
			go c.run()
		}
	}()
	for f != nil {
		f()
		f = c.next()
	}
}

// next removes the oldest function. With none left it returns nil, and the goroutine must end.
func (c *callbacks) next() (f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.queue) == 0 {
		close(c.idle)
		c.idle, c.queue = nil, nil
		return nil
	}
	f, c.queue[0] = c.queue[0], nil
	c.queue = c.queue[1:]
	return f
}

// backlog returns how many functions have yet to start.
func (c *callbacks) backlog() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.queue)
}

// finished returns a channel that is closed once all that was added has run, or nil if it has.
func (c *callbacks) finished() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.idle
}

// wait returns once all that was added has run. A callback that closes a handle could
// wait for itself, or for another that waits for it, so within any it returns at once.
func (c *callbacks) wait() {
	if finished := c.finished(); finished != nil && !withinCallback() {
		<-finished
	}
}

// withinCallback reports whether the caller is a callback. It looks for run on the stack, since a goroutine has no other identity.
func withinCallback() bool {
	var callers [64]uintptr
	for skip := 0; ; skip += len(callers) {
		n := runtime.Callers(skip, callers[:])
		frames := runtime.CallersFrames(callers[:n])
		for more := n > 0; more; {
			var frame runtime.Frame
			frame, more = frames.Next()
			if frame.Function == runName {
				return true
			}
		}
		if n < len(callers) {
			return false
		}
	}
}
