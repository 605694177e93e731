package tensor

import "sync"

// spares recycles the state behind loans and samples. A sync.Pool would let the
// collector take it, and then allocate again.
type spares[T any] struct {
	mu   sync.Mutex
	free []*T
}

func (s *spares[T]) stock(n int) {
	for range n {
		s.put(new(T))
	}
}

func (s *spares[T]) get() *T {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.free) - 1
	if last < 0 {
		return new(T)
	}
	state := s.free[last]
	s.free = s.free[:last]
	return state
}

func (s *spares[T]) put(state *T) {
	s.mu.Lock()
	s.free = append(s.free, state)
	s.mu.Unlock()
}
