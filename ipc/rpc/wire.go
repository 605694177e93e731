package rpc

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"github.com/samepage-ipc/samepage/ipc"
)

// A client is known by the Source of its requests. docs/format.md has the messages.
const (
	callPrefix   = "@rpc/call/"   // then the key
	replyPrefix  = "@rpc/reply/"  // then the client
	cancelPrefix = "@rpc/cancel/" // then the client and the key
	group        = "rpc"
)

func clientName(client ipc.Source) string { return strconv.FormatUint(uint64(client), 16) }

func clientOf(cancelKey string) ipc.Source {
	name, _, _ := strings.Cut(strings.TrimPrefix(cancelKey, cancelPrefix), "/")
	client, _ := strconv.ParseUint(name, 16, 64) // no client is 0
	return ipc.Source(client)
}

// header is an attachment: the call's number, and then a request's deadline or a
// reply's kind.
type header [16]byte

func newHeader(id, word uint64) (h header) {
	binary.LittleEndian.PutUint64(h[:], id)
	binary.LittleEndian.PutUint64(h[8:], word)
	return h
}

// parseHeader returns the number 0, which no call has, for what is no header.
func parseHeader(attachment []byte) (id, word uint64) {
	if len(attachment) < len(header{}) {
		return 0, 0
	}
	return binary.LittleEndian.Uint64(attachment), binary.LittleEndian.Uint64(attachment[8:])
}

// The kinds of reply. All but the first end the call. An error's text follows its header.
const (
	kindPart = iota
	kindLast
	kindEnd // with no last reply
	kindFailed
	kindPanicked
	kindExpired
	kindDied
	kindNoServer
)

// roll tells servers which of a client's calls are still wanted. Each makes the
// last one needless, so a server keeps one however many calls are cancelled.
type roll struct {
	newest uint64
	open   []uint64 // sorted
}

func (r roll) cancels(id uint64) bool {
	_, open := slices.BinarySearch(r.open, id)
	return id <= r.newest && !open
}

func (r roll) encode() []byte {
	b := binary.LittleEndian.AppendUint64(nil, r.newest)
	for _, id := range r.open {
		b = binary.LittleEndian.AppendUint64(b, id)
	}
	return b
}

func parseRoll(b []byte) (r roll) {
	if len(b) < 8 {
		return r
	}
	r.newest = binary.LittleEndian.Uint64(b)
	for b = b[8:]; len(b) >= 8; b = b[8:] {
		r.open = append(r.open, binary.LittleEndian.Uint64(b))
	}
	return r
}
