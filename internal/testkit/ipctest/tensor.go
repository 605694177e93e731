package ipctest

import (
	"os"
	"sync/atomic"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/device"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/shm"
)

// Device is what package ipc offers to device layers.
var Device = device.IPC.(device.Hooks[*ipc.Session, ipc.PublisherConfig, *ipc.Publisher, ipc.Loan, ipc.Sample])

// The kinds of memory in a tensor's header.
const (
	pinnedMemory = 1
	deviceMemory = 2
)

// asTensor returns the options that describe a uint8[64] in the one slot of a GPU's pool.
// It writes the header from docs/format.md, so that the tests of tools need no GPU.
func asTensor(memory byte) []ipc.Option {
	const shape, place = 48, 56
	header := [place + 48]byte{
		0:          1, // version
		1:          memory,
		2:          1, // rank
		4:          1, // DLPack's code for unsigned integers
		5:          8, // bits
		6:          1, // lanes
		shape:      64,
		place:      1,  // generation
		place + 24: 64, // size of the pool
	}
	return []ipc.Option{ipc.WithEncoding("samepage/tensor"), ipc.WithAttachment(header[:])}
}

// AsDeviceTensor returns the options that make an empty sample a tensor in device memory.
func AsDeviceTensor() []ipc.Option { return asTensor(deviceMemory) }

// PublishUnfinished publishes a pinned uint8[64] that a GPU seems to be still writing.
// It holds zeros until finish fills it with a value, and signals its fence.
func PublishUnfinished(t testing.TB, s *ipc.Session, key string) (finish func(value byte)) {
	fences := testkit.Must(shm.New(shm.Format{Name: "samepage/fences", Version: 1}, 64, shm.ReadWrite))
	words := (*[2]atomic.Uint64)(unsafe.Pointer(&fences.Bytes()[0]))
	words[1].Store(1) // committed
	lifeline := os.NewFile(uintptr(testkit.Must(unix.PidfdOpen(os.Getpid(), unix.PIDFD_NONBLOCK))), "lifeline")
	options := device.Options{Files: []*os.File{fences.File(), lifeline, lifeline}}
	pub, _, err := Device.DeclarePublisher(s, key, ipc.PublisherConfig{Slots: 1, SlotBytes: 64}, options)
	testkit.OK(t, err)
	t.Cleanup(func() { _, _, _ = pub.Close(), fences.Close(), lifeline.Close() })
	loan := testkit.Must(pub.TryLoan(64))
	elements := loan.Bytes()
	testkit.Must(pub.TryPublish(loan, asTensor(pinnedMemory)...))
	return func(value byte) {
		for i := range elements {
			elements[i] = value
		}
		words[0].Store(1) // written
	}
}
