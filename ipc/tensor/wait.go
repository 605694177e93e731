package tensor

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor/internal/fence"
	"github.com/samepage-ipc/samepage/ipc/tensor/internal/gpu"
)

// onStreams is what a handle on a pinned or device sample has beyond a host one's.
type onStreams struct {
	view  *gpuView
	fence fence.Fence

	mu      sync.Mutex
	readers []reader
	// perThread is set if the legacy stream stands in for a thread's own. An event on it
	// follows that stream's work, which CUDA does not promise of a query.
	perThread bool
	reading   atomic.Int32 // of them, those that have yet to pass the release
	passed    func(error)
}

// reader is a stream that has been told to read a sample.
type reader struct {
	device gpu.Device
	stream Stream
}

func readerOf(device gpu.Device, stream Stream) reader {
	return reader{device, Stream(gpu.OnAnyThread(uintptr(stream)))}
}

// Wait orders the consumer's stream after the producer's, and does not itself wait.
// From then on, releasing the sample takes effect only when that stream has done
// all that it had been given, so it must exist until the release.
//
// The stream goes on even if the producer dies first. Check [Sample.Err] before
// trusting what it computed. The error here is [ErrAbandoned] if that is known already.
// Tensors that are committed on that stream from here on are abandoned if this one is.
//
// Stream 0 is the host. For host memory that does nothing, and for pinned memory it
// is [Sample.Sync] without a context. So is any Wait for pinned memory on a GPU that
// cannot register read-only pages.
func (s Sample) Wait(consumer Stream) error {
	r, err := s.admit(consumer)
	if err != nil {
		return onKey(s.Key(), err)
	}
	if consumer == 0 {
		return s.Sync(context.Background())
	}
	switch s.fence.State() {
	case fence.Abandoned:
		return s.Err()
	case fence.Pending:
		if view := s.state.view; view.reachable() {
			err = r.device.Await(uintptr(consumer), view.marker.Address+s.fence.Offset(), s.fence.Generation)
		} else if err := s.Sync(context.Background()); err != nil {
			return err
		}
	}
	if err == nil {
		s.addReader(r, consumer)
		inputs.waited(r, s.fence, s.state)
	}
	return onKey(s.Key(), err)
}

// ReleaseAfter releases the sample once the consumer's stream gets here, and does
// not wait for that. The handle is stale at once. After an error the sample is still
// held. On a stale sample it does nothing.
func (s Sample) ReleaseAfter(consumer Stream) error {
	if s.stale() {
		return nil
	}
	r, err := s.admit(consumer)
	if err != nil {
		return onKey(s.Key(), err)
	}
	if consumer != 0 {
		s.addReader(r, consumer)
	}
	s.Release()
	return nil
}

// admit returns why a stream cannot read the sample.
func (s *Sample) admit(consumer Stream) (r reader, err error) {
	if s.stale() {
		return r, fmt.Errorf("%w: the sample has been released, or was never received", ipc.ErrStale)
	}
	if err = s.state.memory.admits(consumer); err != nil || consumer == 0 {
		return r, err
	}
	if r.device, err = s.state.view.deviceFor(consumer); err == nil {
		r, err = readerOf(r.device, consumer), r.device.Check(uintptr(consumer))
	}
	return r, err
}

func (s *Sample) addReader(r reader, named Stream) {
	o := &s.state.onStreams
	o.mu.Lock()
	defer o.mu.Unlock()
	if s.stale() {
		return
	}
	o.perThread = o.perThread || named != r.stream
	if !slices.Contains(o.readers, r) {
		o.readers = append(o.readers, r)
	}
}

func (o *onStreams) hasReaders() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.readers) > 0
}

// releaseAfterReaders gives the sample back when the last of its streams gets here.
func (s *sampleState) releaseAfterReaders() {
	if s.passed == nil {
		s.passed = func(error) { // a stream that has failed reads no more either
			if s.reading.Add(-1) == 0 {
				s.fence.Remember()
				inputs.forgetWritten()
				s.giveBack()
			}
		}
	}
	inputs.released(s)
	s.mu.Lock()
	s.reading.Store(1)
	for _, r := range s.readers {
		if s.perThread || !r.device.Idle(uintptr(r.stream)) {
			s.reading.Add(1)
			r.device.After(uintptr(r.stream), s.passed)
		}
	}
	s.readers, s.perThread = s.readers[:0], false
	s.mu.Unlock()
	s.passed(nil)
}

// Err returns nil if the tensor has been written whole, [ErrPending] while the
// producer's stream is still on its way, and [ErrAbandoned] if that will never
// finish. It is not pending once a stream has passed its [Sample.Wait]. Err works on
// a released sample too, so it can be asked when that stream's results are.
func (s Sample) Err() error { return verdict(s.Key(), s.fence) }

// Sync waits on the host until the tensor is not pending, and returns [Sample.Err].
func (s Sample) Sync(ctx context.Context) error { return awaitVerdict(ctx, s.Key(), s.fence) }

func verdict(key string, f fence.Fence) error {
	switch f.State() {
	case fence.Pending:
		return ErrPending
	case fence.Abandoned:
		inputs.reported(f)
		return onKey(key, fmt.Errorf("%w: its publisher died or its stream failed before it was written, or that befell a tensor that it was made from", ErrAbandoned))
	}
	return nil
}

func awaitVerdict(ctx context.Context, key string, f fence.Fence) error {
	if err := fence.Poll(ctx, func() bool { return f.State() != fence.Pending }); err != nil {
		return onKey(key, fmt.Errorf("%w: %w", ErrPending, err))
	}
	return verdict(key, f)
}
