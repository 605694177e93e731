package tensor

import "github.com/samepage-ipc/samepage/internal/gate"

// freeList recycles the state behind loans and samples. A sync.Pool would let the
// collector take it, and then allocate again.
type freeList[T any] struct {
	gate gate.Gate // a mutex would be a tenth of what a tensor costs
	free []*T
}

func (l *freeList[T]) preallocate(n int) {
	for range n {
		l.put(new(T))
	}
}

// get returns a recycled value, which is not zeroed, or else a new one.
func (l *freeList[T]) get() *T {
	l.gate.Enter()
	defer l.gate.Leave()
	last := len(l.free) - 1
	if last < 0 {
		return new(T)
	}
	state := l.free[last]
	l.free = l.free[:last]
	return state
}

func (l *freeList[T]) put(state *T) {
	l.gate.Enter()
	l.free = append(l.free, state)
	l.gate.Leave()
}
