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

// Is reports whether the code means the target, for [errors.Is].
func (e *Error) Is(target error) bool {
	switch e.Code {
	case errorOutOfMemory:
		return target == ipc.ErrShortage || target == ipc.ErrLimit
	case errorNotSupported:
		return target == errors.ErrUnsupported
	}
	return false
}

// callFrame is the memory for a series of calls to the driver from one thread. Whatever the driver is
// given a pointer to lies in it: it is on the heap, where nothing moves, and is reused, so calls
// allocate nothing.
type callFrame struct {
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

var callFrames = sync.Pool{New: func() any { return new(callFrame) }}

// beginCalls returns a frame, and holds the goroutine to its thread until the frame's end.
func beginCalls() *callFrame {
	runtime.LockOSThread()
	return callFrames.Get().(*callFrame)
}

// push makes a context current until end. It also lifts the rule by which one
// thread's call spoils a graph that another is capturing.
func (c *callFrame) push(context uintptr) error {
	if err := c.call(cuCtxPushCurrent, context); err != nil {
		return err
	}
	c.pushed = true
	c.captureMode = captureRelaxed
	c.exchangeCaptureMode()
	return nil
}

func (c *callFrame) exchangeCaptureMode() {
	c.raw(cuThreadExchangeStreamCaptureMode, addressOf(&c.captureMode)) // fails only for a bad mode
}

// end restores the thread's context, and gives up the frame and the thread.
func (c *callFrame) end() {
	if c.pushed {
		c.pushed = false
		c.exchangeCaptureMode()
		c.raw(cuCtxPopCurrent, c.result(0)) // fails only if there is none
	}
	callFrames.Put(c)
	runtime.UnlockOSThread()
}

// addressOf returns a pointer as the driver takes it. It is only for a frame's fields, and for memory
// that is mapped or pinned.
func addressOf[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }

// result clears the ith result, which may be narrower than its word, and returns its address.
func (c *callFrame) result(i int) uintptr {
	c.results[i] = 0
	return addressOf(&c.results[i])
}

// raw calls a function of the driver, and returns its CUresult.
func (c *callFrame) raw(f *function, args ...uintptr) int {
	n := copy(c.args[:], args) // so that args does not escape
	code, _, _ := purego.SyscallN(f.address, c.args[:n]...)
	return int(int32(code))
}

// call is raw with a failure as an [*Error].
func (c *callFrame) call(f *function, args ...uintptr) error {
	if code := c.raw(f, args...); code != 0 {
		return &Error{Call: f.symbol, Code: code, Name: c.describe(cuGetErrorName, code), Text: c.describe(cuGetErrorString, code)}
	}
	return nil
}

// get calls a function whose first parameter points at its result.
func (c *callFrame) get(f *function, args ...uintptr) (uintptr, error) {
	all := [len(c.args)]uintptr{c.result(0)}
	n := 1 + copy(all[1:], args)
	err := c.call(f, all[:n]...)
	return c.results[0], err
}

// describe returns the name or the text of a CUresult, whichever f gives.
func (c *callFrame) describe(f *function, code int) string {
	if failed := c.raw(f, uintptr(code), addressOf(&c.text)); failed != 0 {
		return fmt.Sprint("error ", code)
	}
	return unix.BytePtrToString(c.text)
}
