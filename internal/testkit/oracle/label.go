package oracle

import (
	"encoding/binary"
	"unsafe"

	"github.com/cespare/xxhash/v2"
)

// label starts a payload, and says what the sample is.
type label struct {
	checksum     uint64 // of all the bytes after it
	id, priority uint64
	number       uint64
	previous     uint64    // the writer's last sample of this priority, or 0
	after        positions // publishes that had returned before this one began
}

// MinSize is the size of the smallest payload.
const MinSize = int(unsafe.Sizeof(label{}))

func labelOf(payload []byte) *label { return (*label)(unsafe.Pointer(&payload[:MinSize][0])) }

func checksum(payload []byte) uint64 { return xxhash.Sum64(payload[8:]) }

// write fills a payload so that no word is left from the buffer's last use.
func (l label) write(payload []byte) {
	*labelOf(payload) = l
	word := l.number*MaxIDs + l.id
	for rest := payload[MinSize:]; len(rest) >= 8; rest = rest[8:] {
		word = word*6364136223846793005 + 1
		binary.LittleEndian.PutUint64(rest, word)
	}
	labelOf(payload).checksum = checksum(payload)
}

func readLabel(payload []byte) (l label, intact bool) {
	if len(payload) < MinSize {
		return l, false
	}
	l = *labelOf(payload)
	return l, l.checksum == checksum(payload)
}
