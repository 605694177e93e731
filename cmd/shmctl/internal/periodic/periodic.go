package periodic

import (
	"sync"
	"time"
)

// Start calls f once every period, from a goroutine of its own. When stop returns, the
// last call has finished, so the caller may use what f uses.
func Start(period time.Duration, f func()) (stop func()) {
	var running sync.WaitGroup
	stopped := make(chan struct{})
	running.Go(func() {
		ticks := time.Tick(period)
		for {
			select {
			case <-ticks:
				f()
			case <-stopped:
				return
			}
		}
	})
	return func() {
		close(stopped)
		running.Wait()
	}
}
