package link

import (
	"encoding/binary"

	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/mapping"
	"github.com/samepage-ipc/samepage/shm"
)

// PoolFormat identifies the segment of a publisher's pool, which only the publisher writes.
//
//	| slots, if the pool is a fixed one | arena | padding |
//
// The arena has all other payloads, the envelopes and the dictionary, in any order.
var PoolFormat = shm.Format{Name: "samepage/pool", Version: 2}

const (
	// InitialMapBytes is how much of the arena is mapped at first.
	InitialMapBytes = 256 << 10
	// PoolPadding is the bytes after the arena. With them, no entry of a valid run could reach past the segment.
	PoolPadding = (MaxRun + 2) * (MaxEntrySize + 1)
)

// The dictionary holds each topic once, as an [Envelope] with no attachment, so that an entry needs
// only the number of the cell at which that starts. A cell is one Unit. Cells are allocated in
// chunks, and no topic straddles two. The first chunk is at the arena's start. It begins with a
// directory, which gives the page of the arena at which each chunk starts.
const (
	ChunkBytes      = 64 << 10
	ChunkCells      = ChunkBytes / Unit
	DictionaryBytes = (TopicInEnvelope + 1) * Unit
	DirectoryCells  = DictionaryBytes / ChunkBytes * directoryItemBytes / Unit

	directoryItemBytes = 4
)

// SetChunkOffset records in the directory where in the arena a cell's chunk starts. Call it before
// pushing any entry that names a cell of that chunk.
func SetChunkOffset(directory []byte, cell uint32, offset int) {
	binary.NativeEndian.PutUint32(directory[cell/ChunkCells*directoryItemBytes:], uint32(offset/slab.PageSize))
}

// FindCell returns where in the arena a cell starts, and how many bytes of its chunk are left from there.
func FindCell(directory []byte, cell uint32) (start, n uint64) {
	page := binary.NativeEndian.Uint32(directory[cell/ChunkCells*directoryItemBytes:])
	within := uint64(cell%ChunkCells) * Unit
	return uint64(page)*slab.PageSize + within, ChunkBytes - within
}

// GrowPool maps at least a pool's first n bytes, and if it can, twice as much of the arena as
// before. Unless inUse is set, what was mapped before may move to another address.
func GrowPool(view *mapping.View, fixedBytes, n int, inUse bool) error {
	wanted := fixedBytes + max(2*(len(view.Bytes())-fixedBytes), InitialMapBytes)
	if inUse {
		return view.Grow(n, wanted)
	}
	return view.Move(n, wanted)
}
