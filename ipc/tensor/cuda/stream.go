package cuda

import (
	"errors"
	"fmt"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor/internal/gpu"
)

func (d *device) Check(stream uintptr) error {
	stream = gpu.OnAnyThread(stream)
	return d.withContext(func(c *callFrame) error {
		if err := c.call(cuStreamGetCtx, stream, c.result(0)); err != nil {
			return fmt.Errorf("%w: stream %#x: %w", ipc.ErrInvalid, stream, err)
		}
		if c.results[0] != d.context.Load() {
			return fmt.Errorf("%w: stream %#x belongs to another device than GPU %d, or not to its primary context", ipc.ErrInvalid, stream, d.ordinal)
		}
		capturing, err := c.capturing(stream)
		if capturing {
			err = fmt.Errorf("%w: stream %#x is being captured into a graph, so what is ordered on it would not run now", ipc.ErrInvalid, stream)
		}
		return err
	})
}

// capturing reports whether a stream is being captured into a graph. The legacy stream counts as
// captured while one that it is ordered with is.
func (c *callFrame) capturing(stream uintptr) (bool, error) {
	err := c.call(cuStreamIsCapturing, stream, c.result(0))
	if e, _ := errors.AsType[*Error](err); e != nil && e.Code == errorCaptureImplicit {
		return true, nil
	}
	return err == nil && c.results[0] != 0, err
}

func (d *device) Copy(stream, to, from uintptr, size int) error {
	return d.call(cuMemcpyAsync, to, from, uintptr(size), gpu.OnAnyThread(stream))
}

func (d *device) Write(stream, address uintptr, value uint64) error {
	return d.call(cuStreamWriteValue64, gpu.OnAnyThread(stream), address, uintptr(value), writeAfterBarrier)
}

func (d *device) Await(stream, address uintptr, value uint64) error {
	return d.call(cuStreamWaitValue64, gpu.OnAnyThread(stream), address, uintptr(value), waitAtLeast)
}

func (d *device) Synchronize(stream uintptr) error {
	return d.call(cuStreamSynchronize, gpu.OnAnyThread(stream))
}

func (d *device) Idle(stream uintptr) (idle bool) {
	_ = d.withContext(func(c *callFrame) error {
		capturing, err := c.capturing(stream) // a query would spoil the capture
		if err == nil && !capturing {
			idle = c.raw(cuStreamQuery, stream) == 0
		}
		return nil
	})
	return idle
}
