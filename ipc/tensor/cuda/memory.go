package cuda

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/ipc/tensor/internal/gpu"
)

func (d *device) Share(size int) (m gpu.Mapping, file *os.File, err error) {
	err = d.withContext(func(c *callFrame) error {
		whole, err := d.wholeGranules(c, size)
		if err != nil {
			return err
		}
		handle, err := c.get(cuMemCreate, whole, addressOf(&c.properties), 0)
		if err != nil {
			return err
		}
		defer c.raw(cuMemRelease, handle) // the mapping and the descriptor keep the memory
		fd, err := c.get(cuMemExportToShareableHandle, handle, handleDescriptor, 0)
		if err != nil {
			return err
		}
		unix.CloseOnExec(int(fd))
		file = os.NewFile(fd, "GPU memory")
		m, err = d.mapHandle(c, handle, whole, accessReadWrite)
		if err != nil {
			return errors.Join(err, file.Close())
		}
		return nil
	})
	return m, file, err
}

func (d *device) Import(file *os.File, size int) (m gpu.Mapping, err error) {
	err = d.withContext(func(c *callFrame) error {
		whole, err := d.wholeGranules(c, size)
		if err != nil {
			return err
		}
		handle, err := c.get(cuMemImportFromShareableHandle, file.Fd(), handleDescriptor)
		if err != nil {
			return err
		}
		defer c.raw(cuMemRelease, handle)
		m, err = d.mapHandle(c, handle, whole, accessRead)
		return err
	})
	return m, err
}

// wholeGranules rounds a size up to what a shared allocation can have. It also sets the frame's
// properties for one.
func (d *device) wholeGranules(c *callFrame, size int) (uintptr, error) {
	if err := errors.Join(d.require(c, canMapVirtualMemory, "manage virtual memory"),
		d.require(c, canExportDescriptors, "share its memory between processes")); err != nil {
		return 0, err
	}
	c.properties = allocationProperties{kind: allocationPinned, handleTypes: handleDescriptor, location: d.location()}
	granule, err := c.get(cuMemGetAllocationGranularity, addressOf(&c.properties), granularityMinimum)
	if err != nil {
		return 0, err
	}
	return (uintptr(size) + granule - 1) / granule * granule, nil
}

func (d *device) location() location { return location{kind: locationDevice, id: int32(d.ordinal)} }

// mapHandle maps an allocation at a new address, with that access for this device.
func (d *device) mapHandle(c *callFrame, handle, size uintptr, access int32) (gpu.Mapping, error) {
	address, err := c.get(cuMemAddressReserve, size, 0, 0, 0)
	if err != nil {
		return gpu.Mapping{}, err
	}
	if err := c.call(cuMemMap, address, size, 0, handle, 0); err != nil {
		return gpu.Mapping{}, errors.Join(err, c.call(cuMemAddressFree, address, size))
	}
	m := gpu.Mapping{Address: address, Unmap: func() error {
		return errors.Join(d.call(cuMemUnmap, address, size), d.call(cuMemAddressFree, address, size))
	}}
	c.access = accessDescription{location: d.location(), flags: access}
	if err := c.call(cuMemSetAccess, address, size, addressOf(&c.access), 1); err != nil {
		return gpu.Mapping{}, errors.Join(err, m.Close())
	}
	return m, nil
}

func (d *device) Register(memory []byte, readOnly bool) (m gpu.Mapping, err error) {
	start := addressOf(&memory[0])
	err = d.withContext(func(c *callFrame) error {
		flags := uintptr(registerPortable | registerDeviceMap)
		if readOnly {
			if err := d.require(c, canRegisterReadOnly, "use read-only host memory"); err != nil {
				return err
			}
			flags |= registerReadOnly
		}
		if err := c.call(cuMemHostRegister, start, uintptr(len(memory)), flags); err != nil {
			return err
		}
		address, err := c.get(cuMemHostGetDevicePointer, start, 0)
		if err != nil {
			return errors.Join(err, c.call(cuMemHostUnregister, start))
		}
		m = gpu.Mapping{Address: address, Unmap: func() error { return d.unregister(start) }}
		return nil
	})
	return m, err
}

// unregister undoes Register, after waiting for the streams that are known to be busy. The driver
// waits for them too, but with a lock that stops every other thread's calls.
func (d *device) unregister(start uintptr) error {
	d.awaitCallbacks()
	return d.call(cuMemHostUnregister, start)
}
