package mq

import (
	"context"
	"sync"
)

// jointContext ends when either of two contexts does. Linking contexts costs
// several publishes, so that is put off until one has to sleep and asks for Done.
// Only the publishing goroutine may use it until then.
type jointContext struct {
	context.Context
	other context.Context

	link   sync.Once
	linked context.Context
	unlink func()
}

var jointContexts = sync.Pool{New: func() any { return new(jointContext) }}

func joinContexts(ctx, other context.Context) *jointContext {
	j := jointContexts.Get().(*jointContext)
	j.Context, j.other = ctx, other
	return j
}

func (j *jointContext) Err() error {
	if j.linked != nil {
		return j.linked.Err()
	}
	if err := j.Context.Err(); err != nil {
		return err
	}
	return j.other.Err()
}

func (j *jointContext) Done() <-chan struct{} {
	j.link.Do(func() {
		linked, cancel := context.WithCancel(j.Context)
		stop := context.AfterFunc(j.other, cancel)
		j.linked, j.unlink = linked, func() {
			stop()
			cancel()
		}
	})
	return j.linked.Done()
}

// Value lets package context find the linked context, and so watch it without a goroutine.
func (j *jointContext) Value(key any) any {
	if j.linked != nil {
		return j.linked.Value(key)
	}
	return j.Context.Value(key)
}

func (j *jointContext) release() {
	if j.linked != nil {
		j.unlink() // not reused: a goroutine that waited may still refer to it
		return
	}
	j.Context, j.other = nil, nil
	jointContexts.Put(j)
}
