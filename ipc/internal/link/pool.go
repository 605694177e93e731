package link

import (
	"encoding/binary"

	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/mapping"
)

// A pool's segment has the slots of a fixed pool, if it is one, and then an arena. That has
// all other payloads, the envelopes and the dictionary, in any order.
const (
	// InitialMapBytes is how much of the arena is mapped at first.
	InitialMapBytes = 256 << 10
	// PoolPadding follows the arena, so that no entry of an honest run could reach past the segment.
	PoolPadding = (MaxRun + 2) * (MaxEntrySize + 1)

	// The dictionary comes in chunks, which no label straddles. The first is at the arena's start.
	// It begins with a directory, which has the page of the arena at which each chunk is, in 32 bits.
	ChunkBytes      = 64 << 10
	ChunkCells      = ChunkBytes / Unit
	DictionaryBytes = (TopicInEnvelope + 1) * Unit
	DirectoryCells  = DictionaryBytes / ChunkBytes * 4 / Unit
)

// SetChunkOffset writes to the directory where the chunk with a cell is. It precedes any entry that names one of its cells.
func SetChunkOffset(directory []byte, cell uint32, offset int) {
	binary.NativeEndian.PutUint32(directory[cell/ChunkCells*4:], uint32(offset/slab.PageSize))
}

// FindCell returns where in the arena a cell starts, and how much of its chunk is left from there.
func FindCell(directory []byte, cell uint32) (start, n uint64) {
	chunk, within := uint64(binary.NativeEndian.Uint32(directory[cell/ChunkCells*4:]))*slab.PageSize, uint64(cell%ChunkCells)*Unit
	return chunk + within, ChunkBytes - within
}

// GrowPool maps a pool's first n bytes, and if it can, twice as much of the arena as before.
// Unless what is mapped is in use, that may move.
func GrowPool(view *mapping.View, fixedBytes, n int, inUse bool) error {
	wanted := fixedBytes + max(2*(len(view.Bytes())-fixedBytes), InitialMapBytes)
	if inUse {
		return view.Grow(n, wanted)
	}
	return view.Move(n, wanted)
}
