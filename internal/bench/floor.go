package bench

// floorSubject is the fastest that two CPUs can answer each other.
var floorSubject = subject{name: "floor", kind: Latency, spins: true, open: openFloor}

func openFloor(s *side, _ subject) (loop, error) {
	ping, pong := &s.board.ping, &s.board.pong
	if s.Driver {
		return func(n int, _ []int64) error {
			next := ping.Load()
			for range n {
				next++
				ping.Store(next)
				for pong.Load() != next {
				}
			}
			return nil
		}, nil
	}
	return func(n int, _ []int64) error {
		next := pong.Load()
		for range n {
			next++
			for ping.Load() != next {
			}
			pong.Store(next)
		}
		return nil
	}, nil
}
