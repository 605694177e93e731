package cuda

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor/internal/gpu"
)

func init() {
	gpu.Load = sync.OnceValues(func() (gpu.Driver, error) { return load() })
}

// driver is the devices that this process can see, by ordinal.
type driver []*device

var load = sync.OnceValues(func() (driver, error) {
	d, err := open()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errors.ErrUnsupported, err)
	}
	return d, nil
})

func open() (driver, error) {
	library, err := purego.Dlopen("libcuda.so.1", purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, fmt.Errorf("NVIDIA's driver is not installed: %w", err)
	}
	for _, f := range functions {
		if f.address, err = purego.Dlsym(library, f.symbol); err != nil {
			return nil, fmt.Errorf("NVIDIA's driver must be that of CUDA 12 or later: %w", err)
		}
	}
	c := begin()
	defer c.end()
	if err := c.call(cuInit, 0); err != nil {
		return nil, fmt.Errorf("NVIDIA's driver found no GPU to use: %w", err)
	}
	count, err := c.get(cuDeviceGetCount)
	all := make(driver, count)
	for ordinal := 0; ordinal < len(all) && err == nil; ordinal++ {
		d := &device{ordinal: ordinal, queues: map[uintptr]*queue{}}
		if d.handle, err = c.get(cuDeviceGet, uintptr(ordinal)); err == nil {
			_, err = c.get(cuDeviceGetUUID, d.handle)
		}
		d.uuid, all[ordinal] = *(*gpu.UUID)(unsafe.Pointer(&c.results)), d
	}
	return all, err
}

func (all driver) device(ordinal int) (*device, error) {
	if ordinal < 0 || ordinal >= len(all) {
		return nil, fmt.Errorf("%w: there is no GPU %d; this process sees %d", errors.ErrUnsupported, ordinal, len(all))
	}
	return all[ordinal], all[ordinal].start()
}

func (all driver) Device(ordinal int) (gpu.Device, error) { return all.device(ordinal) }

func (all driver) Ordinal(uuid gpu.UUID) int {
	return slices.IndexFunc(all, func(d *device) bool { return d.uuid == uuid })
}

func (all driver) Find(uuid gpu.UUID) (gpu.Device, error) {
	if ordinal := all.Ordinal(uuid); ordinal >= 0 {
		return all.device(ordinal)
	}
	return nil, fmt.Errorf("%w: this process cannot see %v; check CUDA_VISIBLE_DEVICES", errors.ErrUnsupported, uuid)
}

func (all driver) DeviceOf(stream uintptr, fallback int) (gpu.Device, error) {
	stream = gpu.OnAnyThread(stream)
	c := begin()
	defer c.end()
	err := c.call(cuStreamGetCtx, stream, c.result(0))
	if err != nil && stream == streamLegacy {
		return all.device(fallback)
	}
	if err == nil {
		err = c.push(c.results[0])
	}
	var handle uintptr
	if err == nil {
		handle, err = c.get(cuCtxGetDevice)
	}
	for _, d := range all {
		if err == nil && d.handle == handle {
			return d, d.start()
		}
	}
	return nil, errors.Join(fmt.Errorf("%w: %#x is not a stream of any GPU", ipc.ErrInvalid, stream), err)
}

func (driver) Locate(address uintptr) (gpu.Allocation, error) {
	c := begin()
	defer c.end()
	c.attributes = [...]int32{pointerMemoryType, pointerIsManaged, pointerOrdinal, pointerRangeStart, pointerRangeSize}
	for i := range c.values {
		c.values[i] = c.result(i)
	}
	err := c.call(cuPointerGetAttributes, uintptr(len(c.values)), at(&c.attributes), at(&c.values), address)
	r := &c.results
	if err != nil || r[0] != memoryTypeDevice && r[1] == 0 {
		return gpu.Allocation{}, err
	}
	return gpu.Allocation{Managed: r[1] != 0, Ordinal: max(int(int32(r[2])), 0), Start: r[3], Size: int(r[4])}, nil
}
