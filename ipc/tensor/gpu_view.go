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
	host   []byte
	file   *os.File // of a device pool
	size   int
	uuid   gpu.UUID
	fences *fence.Table

	mu             sync.Mutex
	device         gpu.Device // nil until the rest is settled
	memory, marker gpu.Mapping
}

// viewOf returns the view that a pinned or device sample lies in, and its fence.
func viewOf(s ipc.Sample, h *header, log *slog.Logger) (*gpuView, fence.Fence, error) {
	at := &h.place
	state, err := hooks.MappingOf(s).State(func(mapping *device.Mapping) (io.Closer, error) { return openView(mapping, s.Key(), at, log) })
	if err == nil {
		v, ours := state.(*gpuView)
		if ours && (h.memory == Device) == (v.file != nil) && at.poolBytes == v.size && at.gpu == v.uuid {
			if f := (fence.Fence{Table: v.fences, Slot: at.slot, Generation: at.generation}); f.Committed() {
				return v, f, nil
			}
		}
		err = errors.New("it is not in the pool that its publisher sent")
	}
	kind := ipc.ErrIncompatible
	if _, isSystem := errors.AsType[syscall.Errno](err); isSystem && !errors.Is(err, shm.ErrFormat) {
		kind = ipc.ErrShortage // the fault is not the publisher's, and may pass
	}
	return nil, fence.Fence{}, fmt.Errorf("%w: key %q: unreadable %v tensor: %w", kind, s.Key(), h.memory, err)
}

func openView(mapping *device.Mapping, key string, first *place, log *slog.Logger) (v *gpuView, err error) {
	files := mapping.Files()
	v = &gpuView{host: mapping.Pool(), size: first.poolBytes, uuid: first.gpu}
	if v.host == nil {
		return nil, fmt.Errorf("mapping its pool: %w", syscall.ENOMEM)
	}
	if len(files) <= pipeFile || v.size > len(v.host) {
		return nil, errors.New("its publisher sent no such pool; republish it with tensor.Export or EmitCopy")
	}
	if len(files) > memoryFile {
		v.file = files[memoryFile]
	}
	fences, err := fence.Attach(files[fencesFile])
	if err != nil {
		return nil, err
	}
	rescue := sync.OnceFunc(func() {
		if n := fences.Abandon(); n > 0 {
			log.Warn("tensor: a publisher died before its streams had written all that it emitted", "key", key, "tensors", n)
		}
	})
	for _, lifeline := range files[processFile : pipeFile+1] {
		if err := fence.Watch(lifeline, rescue); err != nil {
			return nil, errors.Join(err, fences.Close())
		}
	}
	v.fences = fences
	return v, nil
}

// Close follows the release of the last sample, and so every stream's last read.
func (v *gpuView) Close() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	return errors.Join(v.memory.Close(), v.marker.Close(), v.fences.Close())
}

// reachable reports whether streams read the pool in order, after deviceFor. Some GPUs
// cannot register read-only memory, and a copy from that may read it at once.
func (v *gpuView) reachable() bool { return v.memory.Address != 0 }

// deviceFor returns the device on which a stream reads the pool, once that is mapped there.
func (v *gpuView) deviceFor(consumer Stream) (gpu.Device, error) {
	if v.file != nil {
		return v.mapOnce(func() (gpu.Device, error) {
			return onGPU(Device, func(d gpu.Driver) (gpu.Device, error) { return d.Find(v.uuid) })
		})
	}
	// Any GPU can read pinned memory.
	device, err := onGPU(Pinned, func(d gpu.Driver) (gpu.Device, error) { return d.DeviceOf(uintptr(consumer), 0) })
	if err == nil {
		_, err = v.mapOnce(func() (gpu.Device, error) { return device, nil })
	}
	return device, err
}

func (v *gpuView) mapOnce(choose func() (gpu.Device, error)) (gpu.Device, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.device != nil {
		return v.device, nil
	}
	device, err := choose()
	if err == nil && v.marker.Address == 0 {
		v.marker, err = device.Register(v.fences.Bytes(), false)
	}
	switch {
	case err != nil:
	case v.file != nil:
		v.memory, err = device.Import(v.file, v.size)
	default:
		if v.memory, err = device.Register(v.host, true); errors.Is(err, errors.ErrUnsupported) {
			err = nil // see reachable
		}
	}
	if err != nil {
		return nil, err
	}
	v.device = device
	return device, nil
}
