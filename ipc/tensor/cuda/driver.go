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

// load opens the driver on first use. Any failure is final, and so matches ErrUnsupported.
var load = sync.OnceValues(func() (driver, error) {
	d, err := open()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errors.ErrUnsupported, err)
	}
	return d, nil
})

// open loads the library, finds its functions and lists its devices.
func open() (driver, error) {
	library, err := purego.Dlopen("libcuda.so.1", purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, fmt.Errorf("NVIDIA's driver is not installed: %w", err)
	}
	for _, f := range functions {
		f.address, err = purego.Dlsym(library, f.symbol)
		if err != nil {
			return nil, fmt.Errorf("NVIDIA's driver must be that of CUDA 12 or later: %w", err)
		}
	}
	c := beginCalls()
	defer c.end()
	if err := c.call(cuInit, 0); err != nil {
		return nil, fmt.Errorf("NVIDIA's driver found no GPU to use: %w", err)
	}
	count, err := c.get(cuDeviceGetCount)
	if err != nil {
		return nil, err
	}
	all := make(driver, count)
	for ordinal := range all {
		all[ordinal], err = newDevice(c, ordinal)
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// newDevice identifies a GPU, without starting its context.
func newDevice(c *callFrame, ordinal int) (*device, error) {
	handle, err := c.get(cuDeviceGet, uintptr(ordinal))
	if err != nil {
		return nil, err
	}
	if _, err := c.get(cuDeviceGetUUID, handle); err != nil {
		return nil, err
	}
	uuid := *(*gpu.UUID)(unsafe.Pointer(&c.results)) // it fills the first two
	return &device{ordinal: ordinal, handle: handle, uuid: uuid, queues: map[uintptr]*eventQueue{}}, nil
}

// device returns a GPU whose context has been started.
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
	c := beginCalls()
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
	c := beginCalls()
	defer c.end()
	c.attributes = [...]int32{pointerMemoryType, pointerIsManaged, pointerOrdinal, pointerRangeStart, pointerRangeSize}
	for i := range c.values {
		c.values[i] = c.result(i)
	}
	err := c.call(cuPointerGetAttributes, uintptr(len(c.values)), addressOf(&c.attributes), addressOf(&c.values), address)
	memoryType, managed, ordinal, start, size := c.results[0], c.results[1] != 0, int32(c.results[2]), c.results[3], c.results[4]
	if err != nil || memoryType != memoryTypeDevice && !managed {
		return gpu.Allocation{}, err
	}
	return gpu.Allocation{Start: start, Size: int(size), Ordinal: max(int(ordinal), 0), Managed: managed}, nil
}
