package inspect

import (
	"fmt"
	"strconv"
	"time"
)

// Snapshot is a domain's live sessions, by name, and their endpoints, by key.
type Snapshot struct {
	Dir         string       `json:"dir"`
	Time        time.Time    `json:"time"`
	Sessions    []Session    `json:"sessions"`
	Publishers  []Publisher  `json:"publishers"`
	Subscribers []Subscriber `json:"subscribers"`
}

// Owner identifies a session.
type Owner struct {
	Session string `json:"session"` // the ID that names its session directory
	Name    string `json:"name"`
	PID     int    `json:"pid"` // in the session's own PID namespace
}

func (o Owner) String() string { return fmt.Sprintf("%q (pid %d)", o.Name, o.PID) }

// State says how much is known of a session.
type State string

// The endpoints of an Incompatible session are unknown, and an Unreadable one's may be.
const (
	Responding    State = "responding"
	NotResponding State = "not responding" // alive, but stopped or starved
	NotAsked      State = "not asked"
	Incompatible  State = "incompatible" // it uses another format version
	Unreadable    State = "unreadable"
)

// Session is a session that the kernel says is alive.
type Session struct {
	Owner
	State   State  `json:"state"`
	Problem string `json:"problem,omitempty"` // why it is Incompatible or Unreadable
}

// ID identifies an endpoint. A publisher's is its samples' Source. As text it is
// 16 hexadecimal digits.
type ID uint64

func (id ID) String() string { return fmt.Sprintf("%016x", uint64(id)) }

// MarshalText returns the ID as text, which keeps the digits that a JSON number would lose.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText is the inverse of MarshalText.
func (id *ID) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 16, 64)
	*id = ID(n)
	return err
}

// Locality is a publisher's Destination or a subscriber's Origin.
type Locality string

// The localities are those of package ipc.
const (
	Anywhere     Locality = "anywhere"
	SessionLocal Locality = "session"
	Remote       Locality = "remote"
)

// Endpoint is what publishers and subscribers have in common.
type Endpoint struct {
	ID ID `json:"id"`
	Owner
	Locality Locality `json:"locality"`
	// Reported is when its session's report came, for working out rates. It is
	// zero if none did.
	Reported time.Time `json:"reported,omitzero"`
}

// Responding reports whether the endpoint's own counts are known.
func (e *Endpoint) Responding() bool { return !e.Reported.IsZero() }

// Publisher is a publisher's declaration and, if it is responding, its counts.
type Publisher struct {
	Endpoint
	Key string `json:"key"`
	// Put marks the publisher behind Session.Put, which may send any key.
	Put          bool   `json:"put,omitempty"`
	RequireGroup string `json:"require_group,omitempty"`
	PublisherCounts
}

// PublisherCounts is a publisher's own report.
type PublisherCounts struct {
	Encoding       string `json:"encoding,omitempty"`
	Published      uint64 `json:"published"`
	PublishedBytes uint64 `json:"published_bytes"` // of payloads
	// The calls that are waiting now, for room in a FIFO and for memory.
	AwaitingRoom   int      `json:"awaiting_room"`
	AwaitingMemory int      `json:"awaiting_memory"`
	Pool           Pool     `json:"pool"`
	Links          []Link   `json:"links,omitempty"`
	Refused        Refusals `json:"refused,omitzero"`

	Unlinked []UnlinkedRing `json:"unlinked,omitempty"`

	Groups []Group `json:"groups,omitempty"`
	// The totals include groups that have since lost all their members.
	Redelivered uint64 `json:"redelivered,omitempty"`
	Dropped     uint64 `json:"dropped,omitempty"`
}

// Refusals is the loans and publishes that have failed for want of memory, or of
// room in a queue, and so reached nobody.
type Refusals struct {
	Count uint64 `json:"count"`
	// Ongoing means that nothing has been published or freed since the last refusal.
	Ongoing bool `json:"ongoing"`
	// Holder names who had the most of the pool, or had no room, at the last refusal.
	Holder     string `json:"holder"`
	Subscriber ID     `json:"subscriber,omitzero"` // if the holder is one
	Bytes      int    `json:"bytes"`               // that the holder had
	Remedy     string `json:"remedy"`              // what would help
}

// UnlinkedRing is a subscriber that matches and could not be given a link. It misses the
// publisher's samples until it can.
type UnlinkedRing struct {
	Subscriber ID     `json:"subscriber"`
	Who        string `json:"who"`
	Missed     uint64 `json:"missed"`
	Cause      string `json:"cause"`
}

// Group is a work queue, as one publisher sees it.
type Group struct {
	Name    string `json:"name"`
	Members int    `json:"members"`
	Blocked int    `json:"blocked"` // publishes that wait for it
	// Orphaned samples have come back from one member, and wait for another.
	Orphaned      int    `json:"orphaned"`
	OrphanedBytes int    `json:"orphaned_bytes"`
	Redelivered   uint64 `json:"redelivered"`
	Dropped       uint64 `json:"dropped"`
}

// Blocked reports whether a publish or a loan was waiting.
func (p *PublisherCounts) Blocked() bool { return p.AwaitingRoom > 0 || p.AwaitingMemory > 0 }

// Pool is a publisher's memory, in bytes. A buffer that several subscribers
// share counts once in InUse, and once in each of their links.
type Pool struct {
	Budget   int         `json:"budget"`
	Fixed    bool        `json:"fixed,omitempty"`
	Resident int         `json:"resident"` // the memory that it takes, with keys and attachments
	InUse    int         `json:"in_use"`
	Loans    int         `json:"loans"` // a count
	Loaned   int         `json:"loaned"`
	History  int         `json:"history"`
	Classes  []SizeClass `json:"classes,omitempty"`
}

// SizeClass is a pool's slabs of one size of buffer.
type SizeClass struct {
	Size    int `json:"size"`
	Slabs   int `json:"slabs"`
	Buffers int `json:"buffers"`
	InUse   int `json:"in_use"` // buffers
}

// LinkState is how far a link has got.
type LinkState string

// A link that is not Open lasts until its subscriber has released everything.
const (
	Open     LinkState = "open"
	Draining LinkState = "draining"
	Closed   LinkState = "closed"   // by the subscriber
	Unlinked LinkState = "unlinked" // the subscriber no longer matches
	CutOff   LinkState = "cut off"  // the subscriber corrupted it
)

// Link is the way to one subscriber, as its publisher sees it.
type Link struct {
	Subscriber ID        `json:"subscriber"`
	Who        string    `json:"who"` // names the subscriber, even after it has closed
	Group      string    `json:"group,omitempty"`
	State      LinkState `json:"state"`
	Queued     int       `json:"queued"`
	Held       int       `json:"held"`
	// The sum of the next two is exact. With thousands queued, it is divided
	// between them by their counts.
	QueuedBytes int    `json:"queued_bytes"`
	HeldBytes   int    `json:"held_bytes"`
	Lanes       []Lane `json:"lanes,omitempty"`
}

// Lane is a link's queue for one priority. Head less Tail is what is unread.
type Lane struct {
	Priority int    `json:"priority"`
	Kind     string `json:"kind"` // "ring", "fifo" or "rendezvous"
	Capacity int    `json:"capacity"`
	Head     uint64 `json:"head"`    // samples pushed
	Tail     uint64 `json:"tail"`    // samples taken or evicted
	Blocked  int    `json:"blocked"` // publishes that wait for it
}

// Unread returns the number of samples in the lane.
func (l Lane) Unread() int { return int(l.Head - l.Tail) }

// Subscriber is a subscriber's declaration and counts. If it is not responding,
// Waiting, Held and Fullest are what its publishers report, and its other
// [SubscriberCounts] are zero.
type Subscriber struct {
	Endpoint
	Keys     []string `json:"keys"`
	Group    string   `json:"group,omitempty"`
	Queue    string   `json:"queue"` // "ring", "fifo" or "rendezvous"
	Capacity int      `json:"capacity"`
	// BlockAtMost is nil unless the queue is a FIFO with a bounded wait.
	BlockAtMost *time.Duration `json:"block_at_most_ns,omitempty"`
	MaxHeld     int            `json:"max_held"`
	SubscriberCounts

	// The rest comes from the publishers that responded.
	QueuedBytes int `json:"queued_bytes"`
	HeldBytes   int `json:"held_bytes"`
	// PoolShare is the largest part of one pool that it pins, from 0 to 1.
	PoolShare float64 `json:"pool_share"`
	// Slow means that its queue is full, or that a publisher waits, or is refused
	// loans, until it receives.
	Slow bool `json:"slow"`
	// Hoarding means that it holds more than two samples and those are its MaxHeld or
	// half a pool, or that a publisher waits, or is refused loans, until it releases.
	Hoarding bool `json:"hoarding"`
}

// SubscriberCounts is a subscriber's own report.
type SubscriberCounts struct {
	ExpectedEncoding string `json:"expected_encoding,omitempty"`
	Received         uint64 `json:"received"`
	Missed           uint64 `json:"missed"`
	Waiting          int    `json:"waiting"`
	Held             int    `json:"held"`
	// Fullest is the most that waits against one Capacity, which a FIFO has for
	// each publisher and priority, and a Ring for each priority.
	Fullest int `json:"fullest"`
}
