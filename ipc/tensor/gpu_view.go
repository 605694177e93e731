package tensor

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"syscall"

	"github.com/samepage-ipc/samepage/internal/device"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor/internal/fence"
	"github.com/samepage-ipc/samepage/ipc/tensor/internal/gpu"
	"github.com/samepage-ipc/samepage/shm"
)

// gpuView is a subscriber's side of a pinned or device pool. It lasts until the
// link has closed and its last sample is released. It loads no driver until a
// stream or a device address calls for one, since mapping may wait for the GPU.
type gpuView struct {
	host   []byte   // this process's mapping of ipc's pool
	file   *os.File // of a device pool
	size   int
	uuid   gpu.UUID
	fences *fence.Table

	mu                  sync.Mutex
	device              gpu.Device // nil until the pool and the fences are mapped for it
	memory, fenceMemory gpu.Mapping
}

// viewOf returns the view that a pinned or device sample lies in, and its fence.
func viewOf(s ipc.Sample, h *header, log *slog.Logger) (*gpuView, fence.Fence, error) {
	at := &h.location
	state, err := hooks.MappingOf(s).State(func(mapping *device.Mapping) (io.Closer, error) {
		return openView(mapping, s.Key(), at, log)
	})
	if err != nil {
		return nil, fence.Fence{}, unreadableError(s, h, err)
	}
	if v, ok := state.(*gpuView); ok && v.matches(h) {
		f := fence.Fence{Table: v.fences, Slot: at.slot, Generation: at.generation}
		if f.Committed() {
			return v, f, nil
		}
	}
	return nil, fence.Fence{}, unreadableError(s, h, errors.New("it is not in the pool that its publisher sent"))
}

// matches reports whether a header describes the pool that the view was opened for.
func (v *gpuView) matches(h *header) bool {
	return (h.memory == Device) == (v.file != nil) && h.location.poolBytes == v.size && h.location.gpu == v.uuid
}

// unreadableError returns the error for a tensor that has no view. If a system call failed, the
// fault is not the publisher's and may pass, so that is a shortage.
func unreadableError(s ipc.Sample, h *header, cause error) error {
	kind := ipc.ErrIncompatible
	if _, isSystem := errors.AsType[syscall.Errno](cause); isSystem && !errors.Is(cause, shm.ErrFormat) {
		kind = ipc.ErrShortage
	}
	return fmt.Errorf("%w: key %q: unreadable %v tensor: %w", kind, s.Key(), h.memory, cause)
}

// openView maps the fences of a link's pool, which the link's first tensor describes. From then on,
// the publisher's death abandons whatever its streams had not written.
func openView(mapping *device.Mapping, key string, first *location, log *slog.Logger) (v *gpuView, err error) {
	files := mapping.Files()
	v = &gpuView{host: mapping.Pool(), size: first.poolBytes, uuid: first.gpu}
	if v.host == nil {
		return nil, fmt.Errorf("mapping its pool: %w", syscall.ENOMEM)
	}
	if len(files) <= pipeIndex || v.size > len(v.host) {
		return nil, errors.New("its publisher sent no such pool; republish it with tensor.Export or EmitCopy")
	}
	if len(files) > memoryIndex {
		v.file = files[memoryIndex]
	}
	fences, err := fence.Attach(files[fencesIndex])
	if err != nil {
		return nil, err
	}
	abandonPending := sync.OnceFunc(func() {
		if n := fences.Abandon(); n > 0 {
			log.Warn("tensor: a publisher died before its streams had written all that it emitted", "key", key, "tensors", n)
		}
	})
	for _, liveness := range files[processIndex : pipeIndex+1] {
		if err := fence.WatchLiveness(liveness, abandonPending); err != nil {
			return nil, errors.Join(err, fences.Close())
		}
	}
	v.fences = fences
	return v, nil
}

// Close unmaps the view. It is called after the release of the last sample, and so after every
// stream's last read.
func (v *gpuView) Close() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	return errors.Join(v.memory.Close(), v.fenceMemory.Close(), v.fences.Close())
}

// isRegistered reports whether the pool is mapped for the device, so that streams read it in order. It
// is valid after deviceFor. Some GPUs cannot register read-only memory, and a copy from unregistered
// memory may read it at once.
func (v *gpuView) isRegistered() bool { return v.memory.Address != 0 }

// deviceFor returns the device on which a stream reads the pool, once that is mapped there.
func (v *gpuView) deviceFor(consumer Stream) (gpu.Device, error) {
	if v.file != nil {
		return v.mapOnce(func() (gpu.Device, error) {
			return withDriver(Device, func(d gpu.Driver) (gpu.Device, error) { return d.Find(v.uuid) })
		})
	}
	// Any GPU can read pinned memory.
	device, err := withDriver(Pinned, func(d gpu.Driver) (gpu.Device, error) { return d.DeviceOf(uintptr(consumer), 0) })
	if err == nil {
		_, err = v.mapOnce(func() (gpu.Device, error) { return device, nil })
	}
	return device, err
}

// mapOnce maps the pool and its fences for the device that choose returns, unless they are mapped
// already, and returns the device that has them.
func (v *gpuView) mapOnce(choose func() (gpu.Device, error)) (gpu.Device, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.device != nil {
		return v.device, nil
	}
	device, err := choose()
	if err == nil && v.fenceMemory.Address == 0 {
		v.fenceMemory, err = device.Register(v.fences.Bytes(), false)
	}
	switch {
	case err != nil:
	case v.file != nil:
		v.memory, err = device.Import(v.file, v.size)
	default:
		v.memory, err = device.Register(v.host, true)
		if errors.Is(err, errors.ErrUnsupported) {
			err = nil // see isRegistered
		}
	}
	if err != nil {
		return nil, err
	}
	v.device = device
	return device, nil
}
