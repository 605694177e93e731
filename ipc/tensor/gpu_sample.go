package tensor

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/internal/argument"
	"github.com/samepage-ipc/samepage/ipc/tensor/internal/fence"
	"github.com/samepage-ipc/samepage/ipc/tensor/internal/gpu"
)

// gpuSampleState is what a handle on a pinned or device sample has beyond a host one's.
type gpuSampleState struct {
	view  *gpuView
	fence fence.Fence

	mu      sync.Mutex
	readers []deviceStream // the streams that have been told to read the sample
	// perThread is set if the legacy stream stands in for a thread's own. An event on it
	// follows that stream's work, which CUDA does not promise of a query.
	perThread bool

	unfinished atomic.Int32 // after the release, the readers that have yet to get there
	readerDone func(error)  // finishReader, kept so that a release does not allocate
}

// deviceStream identifies a stream in the process. Each device has default streams of its own.
type deviceStream struct {
	device gpu.Device
	stream Stream
}

func newDeviceStream(device gpu.Device, stream Stream) deviceStream {
	return deviceStream{device: device, stream: Stream(gpu.OnAnyThread(uintptr(stream)))}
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
	r, err := s.checkConsumer(consumer)
	if err != nil {
		return withKey(s.Key(), err)
	}
	if consumer == 0 {
		return s.Sync(context.Background())
	}
	switch s.fence.State() {
	case fence.Abandoned:
		return s.Err()
	case fence.Pending:
		if view := s.state.view; view.isRegistered() {
			err = r.device.Await(uintptr(consumer), view.fenceMemory.Address+s.fence.Offset(), s.fence.Generation)
		} else if err := s.Sync(context.Background()); err != nil {
			return err
		}
	}
	if err == nil {
		s.addReader(r, consumer)
		inputs.add(r, s.fence, s.state)
	}
	return withKey(s.Key(), err)
}

// ReleaseAfter releases the sample once the consumer's stream gets here, and does
// not wait for that. The handle is stale at once. After an error the sample is still
// held. On a stale sample it does nothing.
func (s Sample) ReleaseAfter(consumer Stream) error {
	if s.stale() {
		return nil
	}
	r, err := s.checkConsumer(consumer)
	if err != nil {
		return withKey(s.Key(), err)
	}
	if consumer != 0 {
		s.addReader(r, consumer)
	}
	s.Release()
	return nil
}

// checkConsumer identifies a stream that is to read the sample, or returns why it cannot.
func (s *Sample) checkConsumer(consumer Stream) (deviceStream, error) {
	if s.stale() {
		return deviceStream{}, fmt.Errorf("%w: the sample has been released, or was never received", ipc.ErrStale)
	}
	if err := s.state.memory.checkStream(consumer); err != nil || consumer == 0 {
		return deviceStream{}, err
	}
	device, err := s.state.view.deviceFor(consumer)
	if err != nil {
		return deviceStream{}, err
	}
	return newDeviceStream(device, consumer), device.Check(uintptr(consumer))
}

// addReader makes the sample's release wait for a stream, which the caller knows as named.
func (s *Sample) addReader(r deviceStream, named Stream) {
	o := &s.state.gpuSampleState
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

func (o *gpuSampleState) hasReaders() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.readers) > 0
}

// releaseAfterReaders gives the sample back when the last of its streams gets here.
func (s *sampleState) releaseAfterReaders() {
	if s.readerDone == nil {
		s.readerDone = s.finishReader
	}
	inputs.markReleased(s)
	s.mu.Lock()
	s.unfinished.Store(1) // for this call, so that no reader is the last while others are being added
	for _, r := range s.readers {
		if s.perThread || !r.device.Idle(uintptr(r.stream)) {
			s.unfinished.Add(1)
			r.device.After(uintptr(r.stream), s.readerDone)
		}
	}
	s.readers = s.readers[:0]
	s.perThread = false
	s.mu.Unlock()
	s.finishReader(nil)
}

// finishReader counts one reader as having got to the release, and after the last gives the sample
// back. It ignores the error, since a stream that has failed reads no more either.
func (s *sampleState) finishReader(error) {
	if left := s.unfinished.Add(-1); left > 0 {
		return
	}
	s.fence.KeepIfAbandoned()
	inputs.removeWritten()
	s.release()
}

// Err returns nil if the tensor has been written whole, [ErrPending] while the
// producer's stream is still on its way, and [ErrAbandoned] if that will never
// finish. It is not pending once a stream has passed its [Sample.Wait]. Err works on
// a released sample too, so it can be asked when that stream's results are.
func (s Sample) Err() error { return fenceError(s.Key(), s.fence) }

// Sync waits on the host until the tensor is not pending, and returns [Sample.Err].
func (s Sample) Sync(ctx context.Context) error { return awaitFence(ctx, s.Key(), s.fence) }

// fenceError returns a fence's state as an error. It records an abandonment as known to the program.
func fenceError(key string, f fence.Fence) error {
	switch f.State() {
	case fence.Pending:
		return ErrPending
	case fence.Abandoned:
		inputs.markReported(f)
		return withKey(key, fmt.Errorf("%w: its publisher died or its stream failed before it was written, "+
			"or that befell a tensor that it was made from", ErrAbandoned))
	}
	return nil
}

// awaitFence waits until a fence is not pending, and returns its state as an error.
func awaitFence(ctx context.Context, key string, f fence.Fence) error {
	if ctx == nil {
		return argument.ErrNilContext
	}
	if err := fence.Poll(ctx, func() bool { return f.State() != fence.Pending }); err != nil {
		return withKey(key, fmt.Errorf("%w: %w", ErrPending, err))
	}
	return fenceError(key, f)
}
