package cuda

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/samepage-ipc/samepage/ipc/tensor/internal/gpu"
)

// device is a GPU and its primary context.
type device struct {
	ordinal int
	handle  uintptr
	uuid    gpu.UUID

	starting   sync.Mutex
	context    atomic.Uintptr // 0 until start has succeeded
	blankEvent uintptr        // never recorded; set before context

	mu         sync.Mutex // never held in a call to the driver
	queues     map[uintptr]*eventQueue
	freeEvents []uintptr
}

func (d *device) Ordinal() int   { return d.ordinal }
func (d *device) UUID() gpu.UUID { return d.uuid }

// start retains the primary context, unless that has been done. It needs GPU memory, so after a
// failure it may succeed later.
func (d *device) start() error {
	if d.context.Load() != 0 {
		return nil
	}
	d.starting.Lock()
	defer d.starting.Unlock()
	if d.context.Load() != 0 {
		return nil
	}
	c := beginCalls()
	defer c.end()
	err := errors.Join(
		d.require(c, canUse64BitFences, "write and wait for 64-bit values in a stream"),
		d.require(c, canRegisterHostMemory, "use host memory"),
	)
	if err != nil {
		return err
	}
	context, err := c.get(cuDevicePrimaryCtxRetain, d.handle)
	if err != nil {
		return err
	}
	if err := c.push(context); err != nil {
		return err
	}
	d.blankEvent, err = c.get(cuEventCreate, eventBlocking|eventUntimed)
	if err != nil {
		return err
	}
	d.context.Store(context)
	return nil
}

// require returns ErrUnsupported, with the ability that is lacking, unless the device has an attribute.
func (d *device) require(c *callFrame, attribute uintptr, ability string) error {
	can, err := c.get(cuDeviceGetAttribute, attribute, d.handle)
	if err == nil && can == 0 {
		err = fmt.Errorf("%w: GPU %d cannot %s", errors.ErrUnsupported, d.ordinal, ability)
	}
	return err
}

// withContext runs f with the device's context current.
func (d *device) withContext(f func(*callFrame) error) error {
	c := beginCalls()
	defer c.end()
	if err := c.push(d.context.Load()); err != nil {
		return err
	}
	return f(c)
}

// call calls one function of the driver with the device's context current.
func (d *device) call(f *function, args ...uintptr) error {
	return d.withContext(func(c *callFrame) error { return c.call(f, args...) })
}

// get is call for a function whose first parameter points at its result.
func (d *device) get(f *function, args ...uintptr) (result uintptr, err error) {
	err = d.withContext(func(c *callFrame) error {
		result, err = c.get(f, args...)
		return err
	})
	return result, err
}
