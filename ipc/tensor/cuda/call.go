package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/ipc"
)

// Error is a call that the driver refused. It matches [ipc.ErrShortage] if memory ran
// out, and [errors.ErrUnsupported] if the device cannot do it.
type Error struct {
	Call       string
	Code       int // a CUresult
	Name, Text string
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %s (%s)", e.Call, e.Text, e.Name) }

// Is serves [errors.Is].
func (e *Error) Is(target error) bool {
	switch e.Code {
	case errorOutOfMemory:
		return errors.Is(ipc.ErrShortage, target)
	case errorNotSupported:
		return target == errors.ErrUnsupported
	}
	return false
}

// caller makes calls from one thread. Whatever the driver is given a pointer to lies
// in it: it is on the heap, where nothing moves, and is reused, so calls allocate nothing.
type caller struct {
	args        [5]uintptr
	results     [5]uintptr
	text        *byte
	captureMode uint32
	pushed      bool

	properties allocationProperties
	access     accessDescription
	attributes [5]int32
	values     [5]uintptr
}

var callers = sync.Pool{New: func() any { return new(caller) }}

// begin holds the goroutine to its thread until end.
func begin() *caller {
	runtime.LockOSThread()
	return callers.Get().(*caller)
}

// push makes a context current until end. It also lifts the rule by which one
// thread's call spoils a graph that another is capturing.
func (c *caller) push(context uintptr) error {
	if err := c.call(cuCtxPushCurrent, context); err != nil {
		return err
	}
	c.pushed, c.captureMode = true, captureRelaxed
	c.exchangeCaptureMode()
	return nil
}

func (c *caller) exchangeCaptureMode() {
	c.raw(cuThreadExchangeStreamCaptureMode, at(&c.captureMode)) // fails only for a bad mode
}

func (c *caller) end() {
	if c.pushed {
		c.pushed = false
		c.exchangeCaptureMode()
		c.raw(cuCtxPopCurrent, c.result(0)) // fails only if there is none
	}
	callers.Put(c)
	runtime.UnlockOSThread()
}

// at is for a caller's fields, and for memory that is mapped or pinned.
func at[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }

// result clears the ith result, which may be narrower than its word, and returns its address.
func (c *caller) result(i int) uintptr {
	c.results[i] = 0
	return at(&c.results[i])
}

func (c *caller) raw(f *function, args ...uintptr) int {
	code, _, _ := purego.SyscallN(f.address, c.args[:copy(c.args[:], args)]...)
	return int(int32(code))
}

func (c *caller) call(f *function, args ...uintptr) error {
	if code := c.raw(f, args...); code != 0 {
		return &Error{f.symbol, code, c.describe(cuGetErrorName, code), c.describe(cuGetErrorString, code)}
	}
	return nil
}

// get calls a function whose first parameter points at its result.
func (c *caller) get(f *function, args ...uintptr) (uintptr, error) {
	all := [len(c.args)]uintptr{c.result(0)}
	err := c.call(f, all[:1+copy(all[1:], args)]...)
	return c.results[0], err
}

func (c *caller) describe(f *function, code int) string {
	if c.raw(f, uintptr(code), at(&c.text)) != 0 {
		return fmt.Sprint("error ", code)
	}
	return unix.BytePtrToString(c.text)
}
