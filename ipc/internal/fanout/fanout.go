// Package fanout is the inside of a publisher: its pool, its links, and the
// ledger of what each link owes. It never blocks, and every call needs the
// publisher's gate.
//
// Nothing that a subscriber writes is trusted. A token is checked against the
// ledger and a cursor against the lane, and a subscriber that fails a check is
// cut off.
package fanout

import (
	"errors"
	"fmt"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/alias"
	"github.com/samepage-ipc/samepage/ipc/internal/annex"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/pool"
	"github.com/samepage-ipc/samepage/shm"
)

const (
	minEnvelopeBytes = 16 << 20
	maxEnvelopeBytes = 1 << 30
)

// Config describes a publisher.
type Config struct {
	Owner    any // lets a loan find the gate that guards it
	Key      string
	Wildcard bool // each sample names its key
	Lazy     bool // link to a subscriber only when there is a sample for it

	PoolBytes        int
	Slots, SlotBytes int // if set, instead of PoolBytes
	Untouched        bool
	History          int
	Timestamps       bool
	RequireGroup     string
	CountGroup       string
	MaxDeaths        int  // of members that hold one sample, before it is dropped
	EveryDrop        bool // Dropped wants each overflow too, and not just a group's first

	// Connect sends a new link to a target. It returns [errs.ErrGone] if there is no such session.
	Connect func(t *Target, l *Link, geometry link.Geometry) (*link.Sender, error)
	// CutOff reports a subscriber that will get nothing more.
	CutOff func(who string)
	// Restless asks for calls to Tend, for as long as [Fanout.Restless] is true.
	Restless func()
	// Dropped takes over a list of samples that groups have lost.
	Dropped func([]Drop)
}

// Fanout hands one publisher's samples to its subscribers.
type Fanout struct {
	config    Config
	segment   *shm.Segment
	annex     *annex.Annex
	payloads  *pool.Pool
	envelopes *pool.Pool // after the payloads, so that they take none of the budget
	next      nextLoan
	// mirror has a place for each payload's envelope, at that payload's offset.
	mirror    []byte
	largest   int
	reusable  int      // the largest for Reuse; negative once closed, or if loans need aliases
	notes     [][]note // by the payload's ID, as far as any has needed one
	enveloped int      // payloads that have an envelope
	sequence  uint64   // the last number given out
	wasted    uint64   // numbers of failed publishes that could not be taken back
	timed     bool     // every sample gets a time, if only because a late subscriber may ask
	closed    bool
	released  bool // no link needs the pool any more

	targets
	links      []*Link // every link that may owe something
	priorities []int   // all that have been used
	history    history

	pending []*Delivery // in order of sequence
	spare   []*Delivery

	publishedBytes uint64 // of payloads, for reports

	streaming   bool
	lastWeight  int
	unharvested int    // the weight of what was sent since the last harvest
	bounded     int    // bytes owed by links of bounded patience
	pass        uint64 // tells one walk's marks from the last one's
	cursors     []cursor
	exhaustion  exhaustion
	refusals    refusals
	groups      groups
}

// facts is what a descriptor says beyond where the payload is.
type facts struct {
	Envelope pool.Buffers
	mirrored int // the size of an envelope that is in the mirror instead
	Priority int
	sequence uint64
	time     int64
}

// note is kept for a payload that has an envelope, is history, is a group's, or
// has been considered for eviction. Plain samples have none.
type note struct {
	facts
	seenIn uint64
	seen   int
	groups recipients
}

func (f *Fanout) note(id pool.ID) *note {
	slab, index := int(id/pool.MaxRow), int(id%pool.MaxRow)
	for slab >= len(f.notes) {
		f.notes = append(f.notes, nil)
	}
	for index >= len(f.notes[slab]) {
		f.notes[slab] = append(f.notes[slab], note{})
	}
	return &f.notes[slab][index]
}

// New makes the pool.
func New(config Config) (*Fanout, error) {
	f := &Fanout{config: config, largest: config.PoolBytes, timed: config.Timestamps || config.History > 0}
	f.groups.deserted = map[string]uint64{}
	size := config.PoolBytes
	if config.Slots > 0 {
		f.largest, size = config.SlotBytes, pool.FixedSize(config.Slots, config.SlotBytes)
	}
	if f.reusable = f.largest; alias.Enabled {
		f.reusable = -1
	}
	size = wholePages(size)
	var err error
	mirrorAt := size + wholePages(min(max(size/4, minEnvelopeBytes), maxEnvelopeBytes))
	if f.segment, err = shm.New(link.PoolFormat, mirrorAt+size, shm.ReadOnly); err != nil {
		return nil, err
	}
	mem := f.segment.Bytes()
	if config.Slots == 0 {
		f.payloads, err = pool.New(mem[:size])
	} else if f.payloads, err = pool.NewFixed(mem, config.Slots, config.SlotBytes); err == nil && !config.Untouched {
		err = f.segment.Touch(size)
	}
	if err == nil {
		f.payloads.Owner = config.Owner
		f.envelopes, err = pool.New(mem[size:mirrorAt])
		f.mirror, f.annex = mem[mirrorAt:], annex.New(mem[:f.payloads.Size()], nil)
	}
	if err != nil {
		return nil, errors.Join(err, f.segment.Close())
	}
	if config.RequireGroup != "" {
		f.groupNamed(config.RequireGroup)
	}
	return f, nil
}

func wholePages(n int) int { return (n + pool.PageSize - 1) &^ (pool.PageSize - 1) }

// Pool returns the segment that subscribers map, how much of its start is for
// payloads, and how much of its end is the mirror.
func (f *Fanout) Pool() (segment *shm.Segment, payloadBytes, mirrorBytes int) {
	return f.segment, f.payloads.Size(), len(f.mirror)
}

// Annex returns the publisher's own.
func (f *Fanout) Annex() *annex.Annex { return f.annex }

// Payloads returns the pool that loans come from.
func (f *Fanout) Payloads() *pool.Pool { return f.payloads }

// Closed reports whether Stop has been called.
func (f *Fanout) Closed() bool { return f.closed }

// Published returns the number of samples published.
func (f *Fanout) Published() uint64 {
	published := f.sequence - f.wasted
	for _, d := range f.pending {
		if d.Reached == 0 {
			published--
		}
	}
	return published
}

// BytesInUse returns how much of the budget is loaned, queued, held or kept.
func (f *Fanout) BytesInUse() int {
	f.dropNext()
	f.harvest()
	return f.payloads.InUse()
}

// Release drops a reference to each of some shared payloads.
func (f *Fanout) Release(b pool.Buffers) {
	if f.enveloped == 0 {
		b.Release()
		return
	}
	for i := range b.Count() {
		if n := f.note(b.At(i).ID()); b.At(i).Release() != 0 && n.Envelope.Count() != 0 {
			n.Envelope.Release()
			n.Envelope = pool.Buffers{}
			f.enveloped--
		}
	}
}

// Stop gives up on pending deliveries, and refuses loans and samples from now on.
func (f *Fanout) Stop() {
	f.dropNext()
	f.Advance()
	for len(f.pending) > 0 {
		f.Abandon(f.pending[len(f.pending)-1], f.ClosedError())
	}
	f.closed, f.reusable = true, -1
	f.reroute()
}

// Close follows Stop, and finishes every link with state. It returns the number
// of jobs that members still have, and that nobody can redeliver from now on.
func (f *Fanout) Close(state link.State) (unfinished int) {
	f.released = true
	for len(f.links) > 0 {
		l := f.links[len(f.links)-1]
		f.finish(l, state)
		fault.At("end/link-finished")
		if l.group != nil {
			unfinished += f.dismiss(l)
		}
		f.disconnect(l)
	}
	f.closeGroups()
	f.targets = targets{}
	f.forgetHistory()
	_ = f.segment.CloseFile()
	f.Tidy()
	return unfinished
}

// Tidy unmaps a closed publisher's pool once its last loan and reservation have ended.
func (f *Fanout) Tidy() {
	if f.released && f.payloads.Loans() == 0 && f.payloads.Reserved() == 0 {
		annex.Retire(f.annex, f.segment)
	}
}

// ClosedError returns the error for a call on a closed publisher.
func (f *Fanout) ClosedError() error {
	return fmt.Errorf("%w: the publisher of %q, or its session, has been closed", errs.ErrClosed, f.config.Key)
}
