package ipc

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/device"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/argument"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Limits on arguments.
const (
	MaxCapacity   = link.MaxCapacity // of a queue, and of MaxHeld and History
	MaxPoolBytes  = slab.MaxBytes
	MaxPriority   = 32767
	MaxEncoding   = 4096
	MaxAttachment = 1 << 20
	maxName       = 255
)

const (
	defaultPoolBytes = 256 << 20
	defaultCapacity  = 256
	// A job waits at its member however long the one before takes, so keep few there.
	defaultMemberCapacity = 4
	defaultMaxHeld        = 1024
	defaultMaxDeaths      = 3
)

// Config configures a session. The zero value is the default.
type Config struct {
	// Dir is the domain: sessions that open the same directory see each other.
	// The default is $SAMEPAGE_DIR, or else /dev/shm/samepage-<uid>.
	Dir string
	// Name identifies the session to its peers. The default is the program's name.
	Name string
	// PoolBytes is the budget behind [Session.Put]. The default is 256 MiB.
	PoolBytes int
	// Logger is told of losses and of peers that misbehave. The default is [slog.Default].
	Logger *slog.Logger
}

// Locality restricts matching by session, not by process.
type Locality uint8

// Both sides must allow a pair for it to match.
const (
	Anywhere     = Locality(domain.Anywhere)
	SessionLocal = Locality(domain.SessionLocal) // only within the same session
	Remote       = Locality(domain.Remote)       // only with other sessions
)

// PublisherConfig configures a publisher. The zero value is the default.
type PublisherConfig struct {
	// PoolBytes is the budget for all payloads that are loaned, queued, held or
	// kept as history, and so the largest payload. It is counted in whole pages,
	// and memory follows use. The default is 256 MiB.
	PoolBytes int
	// Slots and SlotBytes ask instead for a fixed pool, allocated and touched at
	// once, in which each loan takes one slot.
	Slots, SlotBytes int
	// Destination says which subscribers may match.
	Destination Locality
	// Encoding is given to samples that have no [WithEncoding].
	Encoding string
	// History is how many samples of each key are kept, to be given first to a
	// subscriber that comes later.
	History int
	// RequireGroup names a group that must get every sample. While it has no
	// member, publishing behaves as if it were full, and what its last member
	// left waits for the next.
	RequireGroup string
	// CountGroup names the only recipient that counts, in what a publish returns as
	// reached and as the publisher's subscribers. Others still get their samples.
	CountGroup string
	// MaxDeaths is how often a job may be forfeited, or its member die holding it,
	// before it is dropped. The default is 3; with 1, no job is ever started twice.
	MaxDeaths int
	// OnDrop is told of each sample that a group loses, in place of the log.
	// Calls come one at a time from another goroutine, and Close waits for them.
	OnDrop func(Drop)
	// Timestamps gives every sample a [Sample.Time].
	Timestamps bool
	// Exclusive promises that no two calls on the publisher or its loans overlap,
	// except Close and Stats. A busy one then takes no lock, whichever goroutine calls.
	Exclusive bool

	device *device.Options // nil unless a device layer declares the publisher
}

func (c *PublisherConfig) deviceOptions() device.Options {
	if c.device == nil {
		return device.Options{}
	}
	return *c.device
}

func (c *PublisherConfig) check() error {
	files := c.deviceOptions().Files
	if slices.Contains(files, nil) {
		return fmt.Errorf("%w: one of the Files is nil", ErrInvalid)
	}
	if err := errors.Join(
		argument.CheckRange("PoolBytes", c.PoolBytes, 0, MaxPoolBytes),
		argument.CheckRange("History", c.History, 0, MaxCapacity),
		argument.CheckRange("the number of Files", len(files), 0, device.MaxFiles),
		checkGroupName("RequireGroup", c.RequireGroup),
		checkGroupName("CountGroup", c.CountGroup),
		argument.CheckRange("MaxDeaths", c.MaxDeaths, 0, MaxCapacity),
		argument.CheckRange("Destination", int(c.Destination), 0, int(Remote)),
		argument.CheckRange("the length of Encoding", len(c.Encoding), 0, MaxEncoding),
	); err != nil {
		return err
	}
	if c.Slots == 0 && c.SlotBytes == 0 {
		return nil
	}
	return c.checkFixedPool()
}

func (c *PublisherConfig) checkFixedPool() error {
	if err := errors.Join(
		argument.CheckRange("Slots", c.Slots, 1, MaxCapacity),
		argument.CheckRange("SlotBytes", c.SlotBytes, 1, MaxPoolBytes),
	); err != nil {
		return err
	}
	var system unix.Sysinfo_t
	if err := unix.Sysinfo(&system); err != nil {
		return err
	}
	memory := int(system.Totalram) * int(system.Unit)
	if c.deviceOptions().Untouched {
		memory = MaxPoolBytes
	}
	switch size := slab.FixedSize(c.Slots, c.SlotBytes); {
	case c.PoolBytes != 0:
		return fmt.Errorf("%w: set either PoolBytes, or Slots and SlotBytes", ErrInvalid)
	case c.History >= c.Slots:
		return fmt.Errorf("%w: a History of %d would take all %d Slots", ErrInvalid, c.History, c.Slots)
	case size == 0 || size > memory:
		return errs.Also(fmt.Errorf("%w: %d Slots of %d bytes exceed the %d that a fixed pool can have on this machine",
			ErrInvalid, c.Slots, c.SlotBytes, min(memory, MaxPoolBytes)), ErrLimit)
	}
	return nil
}

// Queue says how a subscriber's unread samples are kept. Make one with [Ring] or [FIFO].
type Queue struct {
	kind     link.Kind
	capacity int
	bounded  bool
	maxBlock time.Duration
}

// Ring keeps the newest capacity samples of each priority, across all
// publishers, and counts the rest as missed. It never holds up a publisher: one
// that is short of memory takes back unread samples too, and one that cannot link
// to it goes on without it. Capacity 0 is like 1.
func Ring(capacity int) Queue { return Queue{kind: link.Ring, capacity: capacity} }

// FIFO loses nothing. Each publisher may have capacity unread samples of each
// priority in it, and then waits. Capacity 0 is a rendezvous: Publish returns
// once the sample has been received.
func FIFO(capacity int) Queue { return Queue{kind: link.FIFO, capacity: capacity} }

// BlockAtMost bounds a publisher's wait for this FIFO; zero never waits. After
// that the new sample is missed here, and the publish succeeds. A publisher that
// has missed ten times in a row stops waiting until the subscriber receives
// again. Such a FIFO also counts as full once it has half a publisher's pool.
func (q Queue) BlockAtMost(d time.Duration) Queue {
	q.bounded = true
	q.maxBlock = d
	return q
}

// SubscriberConfig configures a subscriber. The zero value is the default.
type SubscriberConfig struct {
	// Queue keeps unread samples. The default is Ring(256), with its first loss
	// logged, or for a member of a group FIFO(4).
	Queue Queue
	// Origin says which publishers may match.
	Origin Locality
	// RetainPayload makes [Subscriber.Samples] leave releasing to the caller.
	RetainPayload bool
	// ReportEnds makes receiving return an [*EndError] for each publisher that
	// goes. A Ring then also discards, as missed, what a dead publisher left.
	ReportEnds bool
	// Publishers is how many the stream has at least, so that it is not over until
	// that many have come and gone, for any cause. It implies ReportEnds.
	Publishers int
	// Timestamps asks publishers for a [Sample.Time].
	Timestamps bool
	// ExpectedEncoding tells [Inspect] what the subscriber can read, so that a
	// mismatch shows before any sample flows. Nothing is filtered by it.
	ExpectedEncoding string
	// MaxHeld is the most samples received and not yet released. The default is
	// 1024. Beyond two, a subscriber also holds at most three quarters of any pool.
	MaxHeld int
	// Group makes the subscriber a member of a work queue. Of the members that
	// match a sample, the one with the fewest unreleased gets it. What a member
	// leaves unread, forfeits or dies holding is given out again; see [Sample.Redelivered].
	// Members whose keys meet must have one kind of Queue, of any capacities.
	Group string
	// QuietStranded keeps [SubscriberStats.Stranded] out of the log. It is for a member
	// that reports them itself, or whose jobs are worthless once their publisher has gone.
	QuietStranded bool
	// Exclusive promises that no two calls on the subscriber or its samples
	// overlap, except Close and Stats. A busy one then takes no lock, whichever goroutine calls.
	Exclusive bool
}

// endpoint checks the configuration and returns what publishers need to know of it.
func (c *SubscriberConfig) endpoint() (domain.Endpoint, error) {
	q := c.Queue
	err := errors.Join(
		argument.CheckRange("the queue's capacity", q.capacity, 0, MaxCapacity),
		argument.CheckRange("MaxHeld", c.MaxHeld, 0, MaxCapacity),
		argument.CheckRange("Publishers", c.Publishers, 0, math.MaxInt),
		argument.CheckRange("the length of ExpectedEncoding", len(c.ExpectedEncoding), 0, MaxEncoding),
		checkGroupName("Group", c.Group),
		argument.CheckRange("Origin", int(c.Origin), 0, int(Remote)),
	)
	switch {
	case q.bounded && q.kind != link.FIFO:
		err = fmt.Errorf("%w: BlockAtMost applies to a FIFO; a Ring never blocks", ErrInvalid)
	case q.maxBlock < 0:
		err = fmt.Errorf("%w: BlockAtMost(%v) is negative", ErrInvalid, q.maxBlock)
	case q.kind == "" && c.Group != "":
		q = FIFO(defaultMemberCapacity)
	case q.kind == "":
		q = Ring(defaultCapacity)
	case q.kind == link.FIFO && q.capacity == 0:
		q.kind = link.Rendezvous
	}
	if !q.bounded {
		q.maxBlock = -1
	}
	return domain.Endpoint{
		Role:       domain.Subscriber,
		Locality:   domain.Locality(c.Origin),
		Group:      c.Group,
		Queue:      q.kind,
		Capacity:   max(q.capacity, 1),
		MaxBlock:   q.maxBlock,
		MaxHeld:    cmp.Or(c.MaxHeld, defaultMaxHeld),
		Timestamps: c.Timestamps,
	}, err
}
