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

// Tools need no GPU, so their tests play its part from docs/format.md.

// asTensor describes a uint8[64] of generation 1, in the one slot of a pool of the GPU whose UUID is zeros.
func asTensor(memory byte) []ipc.Option {
	const shape, place = 48, 56
	header := [place + 48]byte{0: 1, 1: memory, 2: 1, 4: 1, 5: 8, 6: 1, shape: 64, place: 1, place + 24: 64}
	return []ipc.Option{ipc.WithEncoding("samepage/tensor"), ipc.WithAttachment(header[:])}
}

// AsDeviceTensor returns the options that make an empty sample a tensor in device memory.
func AsDeviceTensor() []ipc.Option { return asTensor(2) }

// PublishUnfinished publishes a pinned uint8[64] of zeros, which finish fills with a value.
func PublishUnfinished(t testing.TB, s *ipc.Session, key string) (finish func(value byte)) {
	fences := testkit.Must(shm.New(shm.Format{Name: "samepage/fences", Version: 1}, 64, shm.ReadWrite))
	words := (*[2]atomic.Uint64)(unsafe.Pointer(&fences.Bytes()[0]))
	words[1].Store(1) // committed
	life := os.NewFile(uintptr(testkit.Must(unix.PidfdOpen(os.Getpid(), unix.PIDFD_NONBLOCK))), "lifeline")
	options := device.Options{Files: []*os.File{fences.File(), life, life}}
	pub, _, err := Device.DeclarePublisher(s, key, ipc.PublisherConfig{Slots: 1, SlotBytes: 64}, options)
	testkit.OK(t, err)
	t.Cleanup(func() { _, _, _ = pub.Close(), fences.Close(), life.Close() })
	loan := testkit.Must(pub.TryLoan(64))
	elements := loan.Bytes()
	testkit.Must(pub.TryPublish(loan, asTensor(1)...))
	return func(value byte) {
		for i := range elements {
			elements[i] = value
		}
		words[0].Store(1) // written
	}
}
