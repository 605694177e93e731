package cuda

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/ipc/tensor/internal/gpu"
)

func (d *device) Share(size int) (m gpu.Mapping, file *os.File, err error) {
	err = d.within(func(c *caller) error {
		whole, err := d.wholeGranules(c, size)
		if err != nil {
			return err
		}
		handle, err := c.get(cuMemCreate, whole, at(&c.properties), 0)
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
		if m, err = d.mapHandle(c, handle, whole, accessReadWrite); err != nil {
			return errors.Join(err, file.Close())
		}
		return nil
	})
	return m, file, err
}

func (d *device) Import(file *os.File, size int) (m gpu.Mapping, err error) {
	err = d.within(func(c *caller) error {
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

// wholeGranules returns the size of a shared allocation, and leaves its properties with the caller.
func (d *device) wholeGranules(c *caller, size int) (uintptr, error) {
	if err := errors.Join(d.need(c, canMapVirtualMemory, "manage virtual memory"),
		d.need(c, canExportDescriptors, "share its memory between processes")); err != nil {
		return 0, err
	}
	c.properties = allocationProperties{kind: allocationPinned, handleTypes: handleDescriptor, location: d.location()}
	granule, err := c.get(cuMemGetAllocationGranularity, at(&c.properties), granularityMinimum)
	if err != nil {
		return 0, err
	}
	return (uintptr(size) + granule - 1) / granule * granule, nil
}

func (d *device) location() location { return location{kind: locationDevice, id: int32(d.ordinal)} }

func (d *device) mapHandle(c *caller, handle, size uintptr, access int32) (gpu.Mapping, error) {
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
	if err := c.call(cuMemSetAccess, address, size, at(&c.access), 1); err != nil {
		return gpu.Mapping{}, errors.Join(err, m.Close())
	}
	return m, nil
}

func (d *device) Register(memory []byte, readOnly bool) (m gpu.Mapping, err error) {
	start, flags := at(&memory[0]), uintptr(registerPortable|registerDeviceMap)
	err = d.within(func(c *caller) (err error) {
		if readOnly {
			flags, err = flags|registerReadOnly, d.need(c, canRegisterReadOnly, "use read-only host memory")
		}
		if err == nil {
			err = c.call(cuMemHostRegister, start, uintptr(len(memory)), flags)
		}
		if err != nil {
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

// unregister first waits for the streams that are known to be busy. The driver waits
// for them too, but with a lock that stops every other thread's calls.
func (d *device) unregister(start uintptr) error {
	d.awaitWatched()
	return d.call(cuMemHostUnregister, start)
}
