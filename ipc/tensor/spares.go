package tensor

import "github.com/samepage-ipc/samepage/internal/gate"

// spares recycles the state behind loans and samples. A sync.Pool would let the
// collector take it, and then allocate again.
type spares[T any] struct {
	gate gate.Gate // a mutex would be a tenth of what a tensor costs
	free []*T
}

func (s *spares[T]) stock(n int) {
	for range n {
		s.put(new(T))
	}
}

func (s *spares[T]) get() *T {
	s.gate.Enter()
	defer s.gate.Leave()
	last := len(s.free) - 1
	if last < 0 {
		return new(T)
	}
	state := s.free[last]
	s.free = s.free[:last]
	return state
}

func (s *spares[T]) put(state *T) {
	s.gate.Enter()
	s.free = append(s.free, state)
	s.gate.Leave()
}
