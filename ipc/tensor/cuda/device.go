package cuda

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
	"github.com/samepage-ipc/samepage/ipc/tensor/internal/gpu"
)

// DefaultStream is CUDA's legacy default stream, which CUDA also calls 0. To
// package tensor, stream 0 is the host.
const DefaultStream tensor.Stream = streamLegacy

// Device is a GPU. There is nothing to close.
type Device struct{ d *device }

// Count returns the number of GPUs that this process can see.
func Count() (int, error) {
	all, err := load()
	return len(all), err
}

// Open returns the GPU with that number, as in [tensor.PublisherConfig] and [tensor.Sample.Device].
func Open(ordinal int) (Device, error) {
	all, err := load()
	if err != nil {
		return Device{}, err
	}
	d, err := all.device(ordinal)
	return Device{d}, err
}

// UUID returns the name that every process, and nvidia-smi, knows the GPU by.
func (g Device) UUID() string { return g.d.uuid.String() }

// Do runs f on one thread, with the device's primary context current.
func (g Device) Do(f func() error) error {
	return g.d.withContext(func(*callFrame) error { return f() })
}

// NewStream returns a stream that does not wait for the default one.
func (g Device) NewStream() (tensor.Stream, error) {
	stream, err := g.d.get(cuStreamCreate, streamNonBlocking)
	return tensor.Stream(stream), err
}

// DestroyStream frees a stream once it has finished. First release the samples that it waited for.
func (g Device) DestroyStream(s tensor.Stream) error { return g.d.call(cuStreamDestroy, uintptr(s)) }

// Synchronize waits until a stream has done all that it has been given.
func (g Device) Synchronize(s tensor.Stream) error { return g.d.Synchronize(uintptr(s)) }

// After calls done from another goroutine once a stream has done all that it has
// been given, or its context has failed. Later calls for that stream wait until done returns.
func (g Device) After(s tensor.Stream, done func(error)) { g.d.After(uintptr(s), done) }

// Alloc returns size bytes of [tensor.Device] or [tensor.Managed] memory.
func (g Device) Alloc(m tensor.Memory, size int) (uintptr, error) {
	switch {
	case size > 0 && m == tensor.Device:
		return g.d.get(cuMemAlloc, uintptr(size))
	case size > 0 && m == tensor.Managed:
		return g.d.get(cuMemAllocManaged, uintptr(size), attachGlobal)
	}
	return 0, fmt.Errorf("%w: Alloc takes device or managed memory and a positive size, not %d bytes of %v", ipc.ErrInvalid, size, m)
}

// Free frees what Alloc returned. It may wait for every stream of the device.
func (g Device) Free(address uintptr) error { return g.d.call(cuMemFree, address) }

// FreeBytes returns how much of the GPU's memory no process is using.
func (g Device) FreeBytes() (free int, err error) {
	err = g.d.withContext(func(c *callFrame) error {
		err := c.call(cuMemGetInfo, c.result(0), c.result(1))
		free = int(c.results[0])
		return err
	})
	return free, err
}

// Copy enqueues a copy between addresses in device, managed or pinned memory; see [Address].
func (g Device) Copy(s tensor.Stream, to, from uintptr, size int) error {
	return g.d.Copy(uintptr(s), to, from, size)
}

// Address returns where a tensor in any memory but Host starts, for streams.
func Address(t tensor.Tensor) uintptr {
	if t.Memory == tensor.Pinned && len(t.Data) > 0 {
		return addressOf(&t.Data[0])
	}
	return t.DevicePtr
}

// Fill enqueues the writing of count 32-bit words.
func (g Device) Fill(s tensor.Stream, to uintptr, word uint32, count int) error {
	return g.d.call(cuMemsetD32Async, to, uintptr(word), uintptr(count), gpu.OnAnyThread(uintptr(s)))
}

// Upload copies bytes to the GPU in order on a stream, and waits for that.
func (g Device) Upload(s tensor.Stream, to uintptr, from []byte) error {
	return g.transfer(s, from, func(host uintptr) error { return g.Copy(s, to, host, len(from)) })
}

// Download copies bytes from the GPU in order on a stream, and waits for that.
func (g Device) Download(s tensor.Stream, to []byte, from uintptr) error {
	return g.transfer(s, to, func(host uintptr) error { return g.Copy(s, host, from, len(to)) })
}

// transfer runs a copy to or from Go memory, which stays pinned until the stream has finished.
func (g Device) transfer(s tensor.Stream, host []byte, enqueue func(host uintptr) error) (err error) {
	if len(host) > 0 {
		var pinner runtime.Pinner
		pinner.Pin(&host[0])
		defer pinner.Unpin()
		err = enqueue(addressOf(&host[0]))
	}
	return errors.Join(err, g.Synchronize(s))
}
