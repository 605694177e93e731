package cuda

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/samepage-ipc/samepage/ipc/tensor/internal/gpu"
)

// maxIdleQueues bounds what is kept for streams that may have been destroyed.
const maxIdleQueues = 64

// eventQueue is the events that one stream has yet to pass. A goroutine sleeps on the oldest for as
// long as there is any, so a stream that is stuck holds up no other.
//
// A host function in the stream would do without the goroutine, but it stalls the stream, and is never
// called once the context has failed.
type eventQueue struct {
	callbacks []callback
	run       func() // drains the queue; kept so that starting its goroutine does not allocate
}

// callback is a function to call once a stream has passed an event.
type callback struct {
	event uintptr // 0 to wait only for the callbacks before it
	done  func(error)
}

func (d *device) After(stream uintptr, done func(error)) {
	stream = gpu.OnAnyThread(stream)
	if event, ok := d.record(stream); ok {
		d.enqueue(stream, callback{event: event, done: done})
	} else {
		go d.retryCallback(stream, done)
	}
}

// record puts an event in a stream. It refuses a stream that is being captured, where the event would
// become part of the graph.
func (d *device) record(stream uintptr) (event uintptr, ok bool) {
	event, err := d.newEvent()
	if err != nil {
		return 0, false
	}
	_ = d.withContext(func(c *callFrame) error {
		capturing, err := c.capturing(stream)
		if err == nil && !capturing {
			ok = c.raw(cuEventRecord, event, stream) == 0
		}
		return nil
	})
	if !ok {
		d.freeEvent(event)
	}
	return event, ok
}

// retryCallback is After for a stream in which no event could be recorded. It gives up only if the
// context fails, since until then the stream may be running.
func (d *device) retryCallback(stream uintptr, done func(error)) {
	for pause := time.Millisecond; ; pause = min(2*pause, time.Second) {
		if err := d.contextError(); err != nil {
			done(err)
			return
		}
		time.Sleep(pause)
		if event, ok := d.record(stream); ok {
			d.enqueue(stream, callback{event: event, done: done})
			return
		}
	}
}

// contextError returns the error that has killed the context, or nil. It waits for an event that was
// never recorded, which can fail for no other reason.
func (d *device) contextError() error { return d.call(cuEventSynchronize, d.blankEvent) }

// enqueue adds a callback to a stream's queue, and starts the queue's goroutine if it has none.
func (d *device) enqueue(stream uintptr, cb callback) {
	d.mu.Lock()
	defer d.mu.Unlock()
	q := d.queues[stream]
	if q == nil {
		q = d.newQueue(stream)
	}
	q.callbacks = append(q.callbacks, cb)
	if len(q.callbacks) == 1 {
		go q.run()
	}
}

// newQueue adds a stream's queue, and from time to time removes the idle ones. It needs the lock.
func (d *device) newQueue(stream uintptr) *eventQueue {
	if len(d.queues)%maxIdleQueues == 0 {
		maps.DeleteFunc(d.queues, func(_ uintptr, q *eventQueue) bool { return len(q.callbacks) == 0 })
	}
	q := new(eventQueue)
	q.run = func() { d.drain(q) }
	d.queues[stream] = q
	return q
}

// drain runs a queue's callbacks until it is empty. Each stays in the queue while it runs, so that
// enqueue starts no second goroutine.
func (d *device) drain(q *eventQueue) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for len(q.callbacks) > 0 {
		cb := q.callbacks[0]
		d.mu.Unlock()
		var err error
		if cb.event != 0 {
			err = d.call(cuEventSynchronize, cb.event)
			d.freeEvent(cb.event)
		}
		cb.done(err)
		d.mu.Lock()
		q.callbacks = slices.Delete(q.callbacks, 0, 1)
	}
}

// awaitCallbacks returns once every callback that is queued has run.
func (d *device) awaitCallbacks() {
	var passed sync.WaitGroup
	d.mu.Lock()
	for _, q := range d.queues {
		if len(q.callbacks) > 0 {
			passed.Add(1)
			q.callbacks = append(q.callbacks, callback{done: func(error) { passed.Done() }})
		}
	}
	d.mu.Unlock()
	passed.Wait()
}

// newEvent returns a free event, or else creates one.
func (d *device) newEvent() (uintptr, error) {
	d.mu.Lock()
	if last := len(d.freeEvents) - 1; last >= 0 {
		defer d.mu.Unlock()
		event := d.freeEvents[last]
		d.freeEvents = d.freeEvents[:last]
		return event, nil
	}
	d.mu.Unlock()
	return d.get(cuEventCreate, eventBlocking|eventUntimed)
}

func (d *device) freeEvent(event uintptr) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.freeEvents = append(d.freeEvents, event)
}
