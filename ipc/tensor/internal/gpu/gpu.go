// Package gpu is what package tensor needs of a GPU driver. Package cuda supplies
// one when it is imported, so that other programs do not link it.
package gpu

import (
	"errors"
	"fmt"
	"os"
)

// Load returns the driver. Package cuda replaces it.
var Load = func() (Driver, error) {
	return nil, fmt.Errorf("%w: this program has no GPU driver; import package ipc/tensor/cuda", errors.ErrUnsupported)
}

// UUID names a GPU in every process, whatever its number there.
type UUID [16]byte

// String spells the UUID as nvidia-smi does.
func (u UUID) String() string {
	return fmt.Sprintf("GPU-%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}

// These are CUDA's two default streams.
const (
	LegacyStream    = 1
	PerThreadStream = 2
)

// OnAnyThread returns a stream that means the same on every thread, since a goroutine has no thread of
// its own. It replaces the per-thread stream with the legacy one, which is ordered with those of all
// threads.
func OnAnyThread(stream uintptr) uintptr {
	if stream == PerThreadStream {
		return LegacyStream
	}
	return stream
}

// Driver finds devices. Errors that no retry can cure match [errors.ErrUnsupported].
type Driver interface {
	Device(ordinal int) (Device, error)
	Find(UUID) (Device, error)
	// Ordinal returns -1 for a device that this process cannot see. It starts no context.
	Ordinal(UUID) int
	// DeviceOf returns a stream's device. A default stream is that of the calling
	// thread's context, or else of the fallback.
	DeviceOf(stream uintptr, fallback int) (Device, error)
	Locate(address uintptr) (Allocation, error)
}

// Allocation is GPU memory. The zero value stands for any other.
type Allocation struct {
	Start   uintptr
	Size    int
	Ordinal int
	Managed bool
}

// Device is one GPU. It may be used from any goroutine.
type Device interface {
	Ordinal() int
	UUID() UUID

	// Share allocates size bytes, and returns a descriptor for other processes too.
	Share(size int) (Mapping, *os.File, error)
	// Import maps, read-only, what Share made for that size.
	Import(file *os.File, size int) (Mapping, error)
	// Register pins host memory that is not Go's, for every device.
	Register(memory []byte, readOnly bool) (Mapping, error)

	// Check returns why work cannot be ordered on a stream, for the calls below.
	Check(stream uintptr) error
	// Copy, Write and Await enqueue, and return. Await holds the stream until the
	// 64 bits at the address reach the value.
	Copy(stream, to, from uintptr, size int) error
	Write(stream, address uintptr, value uint64) error
	Await(stream, address uintptr, value uint64) error
	// After calls done from another goroutine once the stream has got here. An error
	// means that the context has failed, so that none of its streams runs any more.
	After(stream uintptr, done func(error))
	// Idle reports whether the stream is known to have got here already.
	Idle(stream uintptr) bool
	// Synchronize waits until the stream has got here.
	Synchronize(stream uintptr) error
}

// Mapping is memory that streams can reach.
type Mapping struct {
	Address uintptr
	Unmap   func() error // may wait for the device; nil in the zero value
}

// Close unmaps the memory, if there is any.
func (m Mapping) Close() error {
	if m.Unmap == nil {
		return nil
	}
	return m.Unmap()
}
