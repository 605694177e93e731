package tensor

import (
	"sync"
	"sync/atomic"

	"github.com/samepage-ipc/samepage/ipc"
)

// retryList keeps the samples that were received while their pool's fences could not be mapped, for
// the next receives to try again. It holds at most one for each goroutine that receives.
type retryList struct {
	waiting atomic.Bool // there are samples; it spares every other receive the lock
	mu      sync.Mutex
	samples []ipc.Sample
	closed  bool
}

func (r *retryList) put(sample ipc.Sample) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		sample.Release()
		return
	}
	r.samples = append(r.samples, sample)
	r.waiting.Store(true)
}

func (r *retryList) take() (sample ipc.Sample, ok bool) {
	if !r.waiting.Load() {
		return sample, false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	ok = len(r.samples) > 0
	if ok {
		sample = r.samples[0]
		r.samples = r.samples[1:]
	}
	r.waiting.Store(len(r.samples) > 0)
	return sample, ok
}

func (r *retryList) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	ipc.ReleaseAll(r.samples)
	r.samples = nil
	r.closed = true
}
