package mq

import (
	"context"
	"sync"
)

// jointContext ends when either of two contexts does. Linking contexts costs
// several publishes, so that is put off until one has to sleep and asks for Done.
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

func (j *jointContext) release() {
	if j.linked != nil {
		j.unlink() // not reused: a goroutine that waited may still refer to it
		return
	}
	j.Context, j.other = nil, nil
	jointContexts.Put(j)
}
