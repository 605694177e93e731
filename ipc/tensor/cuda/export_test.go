package cuda

import (
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

var (
	cuStreamBeginCapture = declare("cuStreamBeginCapture_v2")
	cuStreamEndCapture   = declare("cuStreamEndCapture")
)

// Capture has a stream be captured while f runs.
func (g Device) Capture(s tensor.Stream, f func()) {
	testkit.Check(g.d.call(cuStreamBeginCapture, uintptr(s), captureRelaxed))
	f()
	testkit.Check(g.d.withContext(func(c *callFrame) error { return c.call(cuStreamEndCapture, uintptr(s), c.result(0)) }))
}

// Refusing has one of the driver's functions fail with a code while f runs. No other goroutine may be calling it.
func Refusing(symbol string, code uintptr, f func()) {
	refused := functions[slices.IndexFunc(functions, func(f *function) bool { return f.symbol == symbol })]
	defer func(real uintptr) { refused.address = real }(refused.address)
	refused.address = purego.NewCallback(func() uintptr { return code })
	f()
}

const OutOfMemory = errorOutOfMemory

// WithoutReadOnlyRegistration has the GPU deny every ability that it is asked about while f runs.
func (g Device) WithoutReadOnlyRegistration(f func()) { Refusing("cuDeviceGetAttribute", 0, f) }

// RegistersReadOnly returns why the GPU's streams cannot wait for pinned tensors.
func (g Device) RegistersReadOnly() error {
	return g.d.withContext(func(c *callFrame) error { return g.d.require(c, canRegisterReadOnly, "use read-only host memory") })
}

// CurrentContext returns that of the calling thread, or 0.
func CurrentContext() uintptr {
	c := beginCalls()
	defer c.end()
	c.raw(cuStreamGetCtx, streamLegacy, c.result(0))
	return c.results[0]
}

// Brakes make streams late, on any driver. They are registered once, since
// registering may wait for a stream that is held.
type Brakes struct {
	words   []atomic.Uint64
	address uintptr
	used    atomic.Int64
}

var SharedBrakes = sync.OnceValue(func() *Brakes {
	const size = 1 << 16
	memory := testkit.Must(unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))
	return &Brakes{
		words:   unsafe.Slice((*atomic.Uint64)(unsafe.Pointer(&memory[0])), size/8),
		address: testkit.Must(testkit.Must(Open(0)).d.Register(memory, false)).Address,
	}
})

// Hold stops a stream here until letGo is called.
func (b *Brakes) Hold(g Device, s tensor.Stream) (letGo func()) {
	i := b.used.Add(1)
	testkit.Check(g.d.Await(uintptr(s), b.address+8*uintptr(i), 1))
	return func() { b.words[i].Store(1) }
}
