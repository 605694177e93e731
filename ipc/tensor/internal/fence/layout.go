package fence

import (
	"structs"
	"sync/atomic"
	"unsafe"

	"github.com/samepage-ipc/samepage/shm"
)

var format = shm.Format{Name: "samepage/fences", Version: 1}

// line is one slot's fence. Each word holds a generation, which counts the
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
//	   | finished  |  the producer's stream, in place of written, if the tensor has inputs to be judged
//	64 +-----------+
type line struct {
	_         structs.HostLayout
	written   atomic.Uint64
	committed atomic.Uint64
	abandoned atomic.Uint64
	finished  atomic.Uint64
	_         [32]byte
}

// Changing this number requires a new version.
const lineBytes = 64

var _ [lineBytes]byte = [unsafe.Sizeof(line{})]byte{}

func linesOf(memory []byte) []line {
	return unsafe.Slice((*line)(unsafe.Pointer(unsafe.SliceData(memory))), len(memory)/lineBytes)
}

// Offset returns where, in [Table.Bytes], streams write and await the fence.
func (f Fence) Offset() uintptr {
	return uintptr(f.Slot)*lineBytes + unsafe.Offsetof(line{}.written)
}

// FinishedOffset returns where a stream writes instead, to leave the verdict to the producer.
func (f Fence) FinishedOffset() uintptr {
	return uintptr(f.Slot)*lineBytes + unsafe.Offsetof(line{}.finished)
}
