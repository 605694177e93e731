package domain

import (
	"fmt"
	"strings"
	"time"

	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// The declarations file is JSON, a value a line: a header, and from
// header.Start on, records.
const (
	magic   = "samepage/declarations"
	version = 2
	maxLine = 8 * keyexpr.MaxLen // escapes take up to six bytes for one

	// MaxDeclarations is the number of key expressions that a session can declare.
	MaxDeclarations = 1 << 17
)

type header struct {
	Magic   string `json:"magic"`
	Version int    `json:"version"`
	// Start is where the records begin, or zero for right after the header.
	// Compaction leaves a hole up to the old file's end, so the size never
	// shrinks and a reader that finds it unchanged has missed nothing.
	Start int64  `json:"start"`
	Name  string `json:"name"`
	PID   int    `json:"pid"` // for display only
	// Resumes names the first entry of a session that has had to enter again.
	Resumes string `json:"resumes,omitempty"`
}

func (h header) who() string { return fmt.Sprintf("%q (pid %d)", h.Name, h.PID) }

type record struct {
	Declaration
	Retracted bool `json:"retracted,omitempty"`
}

// Role tells publishers from subscribers.
type Role string

// The roles.
const (
	Publisher  Role = "publisher"
	Subscriber Role = "subscriber"
)

// Endpoint is what peers need to know about a publisher or subscriber.
type Endpoint struct {
	ID       uint64   `json:"id"`
	Role     Role     `json:"role"`
	Waiter   uint16   `json:"slot"` // on the session's board
	Locality Locality `json:"locality,omitempty"`

	// AnyKey marks the publisher behind Session.Put, which matches any key.
	AnyKey bool `json:"everything,omitempty"`

	// Group is the one that a subscriber is a member of, or that a publisher requires.
	Group string `json:"group,omitempty"`

	Queue      link.Kind     `json:"queue,omitempty"`
	Capacity   int           `json:"capacity,omitempty"`
	MaxBlock   time.Duration `json:"patience,omitempty"` // negative: without end
	MaxHeld    int           `json:"maxHeld,omitempty"`
	Timestamps bool          `json:"timestamps,omitempty"`
}

// Declaration says that an endpoint publishes or subscribes to a key expression.
type Declaration struct {
	Endpoint
	Key string `json:"key"`
}

func (c Declaration) check() error {
	switch {
	case c.Role == Publisher:
	case c.Role != Subscriber:
		return fmt.Errorf("unknown role %q", c.Role)
	case !c.Queue.Valid(), c.Capacity < 1, c.Capacity > link.MaxCapacity, c.MaxHeld < 1, c.MaxHeld > link.MaxCapacity:
		return fmt.Errorf("impossible queue for %q", c.Key)
	}
	return keyexpr.Validate(c.Key)
}

// Locality restricts matching by session. Its values are those of ipc.Locality.
type Locality uint8

// The localities.
const (
	Anywhere Locality = iota
	SessionLocal
	Remote
)

func (l Locality) allows(local bool) bool { return l == Anywhere || local == (l == SessionLocal) }

// Match reports whether a publisher and a subscriber belong together. Local says that they are in one session.
func Match(publisher, subscriber *Declaration, local bool) bool {
	return publisher.Locality.allows(local) && subscriber.Locality.allows(local) &&
		(publisher.AnyKey || Intersect(publisher.Key, subscriber.Key))
}

// Intersect is [keyexpr.Intersects] for canonical expressions, and quicker for those without wildcards.
func Intersect(a, b string) bool {
	hasWildcard := strings.Contains(a, "*") || strings.Contains(b, "*")
	return a == b || hasWildcard && keyexpr.Intersects(a, b)
}
