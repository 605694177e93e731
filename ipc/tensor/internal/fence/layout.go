package fence

import (
	"structs"
	"sync/atomic"
	"unsafe"

	"github.com/samepage-ipc/samepage/shm"
)

var format = shm.Format{Name: "samepage/fences", Version: 1}

// record is one slot's fence. Each word holds a generation, which counts the
// producer's commits from 1.
//
//	byte              writer
//	 0 +-----------+
//	   | written   |  the producer's stream, after the tensor; the producer, after finished; or whoever abandons it
//	 8 +-----------+
//	   | committed |  the producer, before it enqueues that write
//	16 +-----------+
//	   | abandoned |  whoever learns that the write will never come, before forcing it
//	24 +-----------+
//	   | finished  |  the producer's stream, in place of written, if the tensor has inputs to be checked
//	64 +-----------+
type record struct {
	_         structs.HostLayout
	written   atomic.Uint64
	committed atomic.Uint64
	abandoned atomic.Uint64
	finished  atomic.Uint64
	_         [32]byte
}

// Changing this number requires a new version.
const recordBytes = 64

var _ [recordBytes]byte = [unsafe.Sizeof(record{})]byte{}

func recordsOf(memory []byte) []record {
	return unsafe.Slice((*record)(unsafe.Pointer(unsafe.SliceData(memory))), len(memory)/recordBytes)
}

// Offset returns where, in [Table.Bytes], streams write and await the fence.
func (f Fence) Offset() uintptr {
	return uintptr(f.Slot)*recordBytes + unsafe.Offsetof(record{}.written)
}

// FinishedOffset returns where a stream writes instead, so that the producer decides between Written and Abandoned.
func (f Fence) FinishedOffset() uintptr {
	return uintptr(f.Slot)*recordBytes + unsafe.Offsetof(record{}.finished)
}
