package tensor

import (
	"errors"

	"github.com/samepage-ipc/samepage/ipc/tensor/internal/gpu"
)

// Memory is where a tensor's elements are. All but Host need package
// ipc/tensor/cuda to be imported, and a GPU. Without them, asking for one gives an
// error that matches [ipc.ErrInvalid] and [errors.ErrUnsupported].
type Memory uint8

// The kinds of memory.
const (
	Host   Memory = iota
	Pinned        // host memory that a GPU copies to and from without the CPU
	Device
	Managed // as a source of EmitCopy only
)

func (m Memory) String() string {
	return nameOf("Memory", uint32(m), "host", "pinned", "device", "managed")
}

// hostVisible reports whether the elements are in a Tensor's Data.
func (m Memory) hostVisible() bool { return m == Host || m == Pinned }

// Stream is a CUDA stream of a device's primary context, or 0 for the host.
// CUDA's default stream is therefore cuda.DefaultStream, and not 0.
type Stream uintptr

// checkStream returns why work on elements in m cannot be ordered on a stream, or nil.
func (m Memory) checkStream(s Stream) error {
	switch {
	case m > Managed:
		return invalidf("%v is not a kind of memory", m)
	case m == Host && s != 0:
		return invalidf("host memory takes stream 0, not %#x", uintptr(s))
	case !m.hostVisible() && s == 0:
		return invalidf("%v memory needs a stream other than 0; CUDA's default one is cuda.DefaultStream, or 1", m)
	}
	return nil
}

// withDriver loads the driver and calls ask. If there is no suitable GPU, the error says that memory m
// needs one.
func withDriver[T any](m Memory, ask func(gpu.Driver) (T, error)) (answer T, err error) {
	driver, err := gpu.Load()
	if err == nil {
		answer, err = ask(driver)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		err = invalidf("%v memory needs a GPU: %w", m, err)
	}
	return answer, err
}
