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

	serverGroup = "rpc" // the group whose members are the servers of a key
)

func clientName(client ipc.Source) string { return strconv.FormatUint(uint64(client), 16) }

// replyKey returns the key on which a client receives its replies.
func replyKey(client ipc.Source) string { return replyPrefix + clientName(client) }

// cancelKey returns the key on which a client publishes its cancellations.
func cancelKey(client ipc.Source, key string) string {
	return cancelPrefix + clientName(client) + "/" + key
}

// clientOfCancelKey is the inverse of cancelKey. For any other key it returns 0, which no client has.
func clientOfCancelKey(key string) ipc.Source {
	name, _, _ := strings.Cut(strings.TrimPrefix(key, cancelPrefix), "/")
	client, _ := strconv.ParseUint(name, 16, 64)
	return ipc.Source(client)
}

// header is the attachment of a request or a reply. It has two little-endian words: the call's
// number, and then a request's deadline or a reply's kind. A deadline is a reading of
// clock.Machine, or 0 for none.
type header [16]byte

func requestHeader(id, deadline uint64) (h header) {
	binary.LittleEndian.PutUint64(h[:], id)
	binary.LittleEndian.PutUint64(h[8:], deadline)
	return h
}

func replyHeader(id uint64, kind replyKind) header { return requestHeader(id, uint64(kind)) }

// parseRequestHeader reads a request's attachment. If that is too short, the number is 0, which no call has.
func parseRequestHeader(attachment []byte) (id, deadline uint64) {
	if len(attachment) < len(header{}) {
		return 0, 0
	}
	return binary.LittleEndian.Uint64(attachment), binary.LittleEndian.Uint64(attachment[8:])
}

// parseReplyHeader is parseRequestHeader for a reply.
func parseReplyHeader(attachment []byte) (id uint64, kind replyKind) {
	id, word := parseRequestHeader(attachment)
	return id, replyKind(word)
}

// replyKind says what a reply means for its call. Every kind but kindPart ends the call.
type replyKind uint64

const (
	kindPart     replyKind = iota // one of a stream's replies
	kindLast                      // the only reply, or a stream's last
	kindEnd                       // success, with no last reply
	kindFailed                    // the handler's error, whose text follows the header
	kindPanicked                  // the same for its panic
	kindExpired                   // the same for an error after the call's deadline
	kindDied                      // the server closed or died during the call
	kindNoServer                  // no server took the call
)

// cancellation tells servers which of a client's calls are still wanted: it cancels every call up
// to newest that is not in open. Each one replaces the one before, so a server keeps only one
// however many calls are cancelled.
type cancellation struct {
	newest uint64
	open   []uint64 // sorted
}

func (c cancellation) cancels(id uint64) bool {
	_, open := slices.BinarySearch(c.open, id)
	return id <= c.newest && !open
}

func (c cancellation) encode() []byte {
	b := binary.LittleEndian.AppendUint64(nil, c.newest)
	for _, id := range c.open {
		b = binary.LittleEndian.AppendUint64(b, id)
	}
	return b
}

// parseCancellation reads a payload. One that is too short cancels nothing.
func parseCancellation(b []byte) (c cancellation) {
	if len(b) < 8 {
		return c
	}
	c.newest = binary.LittleEndian.Uint64(b)
	for b = b[8:]; len(b) >= 8; b = b[8:] {
		c.open = append(c.open, binary.LittleEndian.Uint64(b))
	}
	return c
}
