package link

import (
	"encoding/json"

	"github.com/samepage-ipc/samepage/internal/slab"
)

// Hello is the one message that a publisher sends on a link's connection, as JSON. With it go
// descriptors for the link, the pool and the publisher's control block, and then any DeviceFiles.
type Hello struct {
	Subscriber uint64 `json:"subscriber"` // the ID of the subscriber that the link is for
	Source     uint64 `json:"source"`     // the publisher's ID
	Waiter     uint16 `json:"slot"`       // the publisher's index in its control block
	Who        string `json:"who"`        // the publisher's session, for messages
	Key        string `json:"key"`
	// AnyKey marks the publisher behind Session.Put, which declares no key of its own.
	AnyKey      bool       `json:"everything,omitempty"`
	Encoding    []byte     `json:"encoding,omitempty"`
	Lanes       LaneConfig `json:"geometry"`
	DeviceFiles int        `json:"files,omitempty"` // how many descriptors are for the device mapping
	// Ticket is the last that was drawn for the subscriber when the link was made. The link's samples have later ones.
	Ticket uint64 `json:"turn"`

	FixedBytes    int `json:"fixedBytes,omitempty"` // the slots of a fixed pool, which precede the arena
	PayloadBytes  int `json:"payloadBytes"`         // the pool's budget for payloads
	EnvelopeBytes int `json:"envelopeBytes"`        // and for envelopes
}

// linkFiles is how many descriptors come with every Hello.
const linkFiles = 3

// fits reports whether the sizes in the message are possible for a pool of so many bytes.
func (h *Hello) fits(poolBytes int) bool {
	return uint(h.FixedBytes) <= uint(poolBytes) && ChunkBytes <= poolBytes-h.FixedBytes &&
		uint(h.PayloadBytes) <= uint(poolBytes) && uint(h.EnvelopeBytes) <= uint(poolBytes)
}

// ArenaOffset returns where in the pool the arena starts.
func (h *Hello) ArenaOffset() int { return roundUp(h.FixedBytes, slab.PageSize) }

// Addressee returns the Subscriber and the Ticket of an encoded [Hello], or zeros if it is malformed.
func Addressee(message []byte) (subscriber, ticket uint64) {
	var hello Hello
	_ = json.Unmarshal(message, &hello) // Accept says what is wrong
	return hello.Subscriber, hello.Ticket
}
