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

// queue is the events that one stream has yet to pass. A goroutine sleeps on the
// oldest for as long as there is any, so a stream that is stuck holds up no other.
//
// A host function in the stream would do without the goroutine, but it stalls the
// stream, and is never called once the context has failed.
type queue struct {
	watches []watch
	run     func()
}

type watch struct {
	event uintptr // 0 to wait only for the watches before it
	done  func(error)
}

func (d *device) After(stream uintptr, done func(error)) {
	stream = gpu.OnAnyThread(stream)
	if event, ok := d.record(stream); ok {
		d.enqueue(stream, watch{event, done})
	} else {
		go d.keepTrying(stream, done)
	}
}

// record fails on a stream that is being captured, where the event would become part of the graph.
func (d *device) record(stream uintptr) (event uintptr, ok bool) {
	event, err := d.newEvent()
	if err != nil {
		return 0, false
	}
	_ = d.within(func(c *caller) error {
		capturing, err := c.capturing(stream)
		ok = err == nil && !capturing && c.raw(cuEventRecord, event, stream) == 0
		return nil
	})
	if !ok {
		d.keepEvent(event)
	}
	return event, ok
}

// keepTrying gives up only with the context, since until then the stream may be running.
func (d *device) keepTrying(stream uintptr, done func(error)) {
	for pause := time.Millisecond; ; pause = min(2*pause, time.Second) {
		if err := d.fault(); err != nil {
			done(err)
			return
		}
		time.Sleep(pause)
		if event, ok := d.record(stream); ok {
			d.enqueue(stream, watch{event, done})
			return
		}
	}
}

// fault returns the error that has killed the context, if one has. An event that was
// never recorded has no other to give.
func (d *device) fault() error { return d.call(cuEventSynchronize, d.blankEvent) }

func (d *device) enqueue(stream uintptr, w watch) {
	d.mu.Lock()
	defer d.mu.Unlock()
	q := d.queues[stream]
	if q == nil {
		q = d.newQueue(stream)
	}
	if q.watches = append(q.watches, w); len(q.watches) == 1 {
		go q.run()
	}
}

func (d *device) newQueue(stream uintptr) *queue {
	if len(d.queues)%maxIdleQueues == 0 {
		maps.DeleteFunc(d.queues, func(_ uintptr, q *queue) bool { return len(q.watches) == 0 })
	}
	q := new(queue)
	q.run = func() { d.drain(q) }
	d.queues[stream] = q
	return q
}

func (d *device) drain(q *queue) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for len(q.watches) > 0 {
		w := q.watches[0]
		d.mu.Unlock()
		var err error
		if w.event != 0 {
			err = d.call(cuEventSynchronize, w.event)
			d.keepEvent(w.event)
		}
		w.done(err)
		d.mu.Lock()
		q.watches = slices.Delete(q.watches, 0, 1)
	}
}

// awaitWatched returns once streams have passed every event that is being watched.
func (d *device) awaitWatched() {
	var passed sync.WaitGroup
	d.mu.Lock()
	for _, q := range d.queues {
		if len(q.watches) > 0 {
			passed.Add(1)
			q.watches = append(q.watches, watch{done: func(error) { passed.Done() }})
		}
	}
	d.mu.Unlock()
	passed.Wait()
}

func (d *device) newEvent() (uintptr, error) {
	d.mu.Lock()
	if last := len(d.idleEvents) - 1; last >= 0 {
		defer d.mu.Unlock()
		event := d.idleEvents[last]
		d.idleEvents = d.idleEvents[:last]
		return event, nil
	}
	d.mu.Unlock()
	return d.get(cuEventCreate, eventBlocking|eventUntimed)
}

func (d *device) keepEvent(event uintptr) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.idleEvents = append(d.idleEvents, event)
}
