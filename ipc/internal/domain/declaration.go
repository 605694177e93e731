package domain

import (
	"fmt"
	"strings"
	"time"

	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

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
	Waiter   uint16   `json:"slot"` // its index in the session's control block
	Locality Locality `json:"locality,omitempty"`

	// AnyKey marks the publisher behind Session.Put, which matches any key.
	AnyKey bool `json:"everything,omitempty"`

	// Group is the one that a subscriber is a member of, or that a publisher requires.
	Group string `json:"group,omitempty"`

	Queue      link.Kind     `json:"queue,omitempty"`
	Capacity   int           `json:"capacity,omitempty"`
	MaxBlock   time.Duration `json:"patience,omitempty"` // of a FIFO: see ipc.Queue.BlockAtMost; negative means without end
	MaxHeld    int           `json:"maxHeld,omitempty"`
	Timestamps bool          `json:"timestamps,omitempty"`
}

// Declaration says that an endpoint publishes or subscribes to a key expression.
type Declaration struct {
	Endpoint
	Key string `json:"key"`
}

// check refuses a declaration that no session would make.
func (d Declaration) check() error {
	switch {
	case d.Role == Publisher:
	case d.Role != Subscriber:
		return fmt.Errorf("unknown role %q", d.Role)
	case !d.Queue.Valid(), d.Capacity < 1, d.Capacity > link.MaxCapacity, d.MaxHeld < 1, d.MaxHeld > link.MaxCapacity:
		return fmt.Errorf("impossible queue for %q", d.Key)
	}
	return keyexpr.Validate(d.Key)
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
