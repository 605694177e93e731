package latency

// floorSubject measures the fastest that two CPUs can answer each other. The driver stores
// a number in one cache line, and the echo stores it back in another.
var floorSubject = subject{name: "floor", kind: Latency, spins: true, open: openFloor}

func (s subject) isFloor() bool { return s.name == floorSubject.name }

func openFloor(w *worker, _ subject) (loop, error) {
	ping, pong := &w.control.ping, &w.control.pong
	if w.config.IsDriver {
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
