// Package fanout is the inside of a publisher. It never blocks, and every call
// needs the publisher's gate.
//
// A [Fanout] ties together the parts that have a job each: the store has the memory,
// the dictionary numbers topics, the router finds a sample's lanes, and the writer
// pushes it to them. Each link's ledger has what it owes. The backlog has samples that
// wait for room, the dispatcher shares them out within groups, and history keeps them
// for later subscribers.
//
// Nothing that a subscriber writes is trusted. A return is checked against the
// ledger and a cursor against the lane, and a subscriber that fails a check is
// cut off.
package fanout

import (
	"fmt"
	"os"
	"slices"

	"github.com/samepage-ipc/samepage/internal/device"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Config describes a publisher.
type Config struct {
	Owner    any // lets a loan find the gate that guards it
	Source   uint64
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
	Connect func(t *Target, l *Link, geometry link.LaneConfig) (*link.Sender, error)
	// Refused reports that a Ring has been left without a link, and asks for calls to [Router.Link].
	Refused func()
	// Search asks for calls to [Router.NextSearch], until that returns nil.
	Search func()
	// Grown asks for calls to [Lender.Age], for as long as that reports true.
	Grown func()
	// CutOff reports a subscriber that will get nothing more.
	CutOff func(who string)
	// Restless asks for calls to Tend, for as long as [Dispatcher.Restless] is true.
	Restless func()
	// Dropped takes over a list of samples that groups have lost.
	Dropped func([]Drop)
}

// Fanout hands one publisher's samples to its subscribers.
type Fanout struct {
	Writer  Writer
	Topics  Dictionary
	Router  Router
	Links   Links
	Backlog Backlog
	Groups  Dispatcher
	Lender  Lender
	store   store
	history history

	config   Config
	device   *device.Mapping
	closed   bool
	released bool   // no link needs the pool any more
	pass     uint64 // tells one walk's marks from the last one's
}

// New makes the pool.
func New(config Config) (*Fanout, error) {
	f := &Fanout{config: config}
	if err := f.store.open(&config); err != nil {
		return nil, err
	}
	f.device = device.NewMapping(f.store.view.Clone(), f.fixedBytes(), nil)
	f.Writer = Writer{f: f, payloads: f.store.payloads}
	f.Topics = newDictionary(f.store.chunks, config.Key)
	f.Router = newRouter(f)
	f.Links = Links{f: f}
	f.Backlog = Backlog{f: f}
	f.Groups = newDispatcher(f)
	f.Lender = Lender{f: f, evictor: evictor{store: &f.store, links: &f.Links}}
	f.history = history{store: &f.store, depth: config.History}
	return f, nil
}

func (f *Fanout) fixedBytes() int { return min(f.store.arenaAt, f.store.payloads.Size()) }

// Offer returns a descriptor of the pool for a subscriber, and describes the pool in a link's message.
func (f *Fanout) Offer(hello *link.Hello) (*os.File, error) {
	hello.FixedBytes, hello.PayloadBytes, hello.EnvelopeBytes = f.fixedBytes(), f.store.payloads.Size(), f.store.envelopes.Size()
	return f.store.openReadOnly()
}

// File returns the publisher's own descriptor of the pool.
func (f *Fanout) File() *os.File { return f.store.file }

// Device returns the publisher's own mapping of the pool, for a device layer.
func (f *Fanout) Device() *device.Mapping { return f.device }

// Payloads returns the pool that loans come from.
func (f *Fanout) Payloads() *slab.Pool { return f.store.payloads }

// Closed reports whether Stop has been called.
func (f *Fanout) Closed() bool { return f.closed }

// Published returns the number of samples published.
func (f *Fanout) Published() uint64 { return f.Writer.sequence - f.Backlog.unpublished() }

// BytesInUse returns how much of the budget is loaned, queued, held or kept.
func (f *Fanout) BytesInUse() int {
	f.Writer.closeRun()
	f.Links.harvest()
	return f.store.payloads.InUse()
}

// Release drops a reference to a payload, if it is not the zero Buffer.
func (f *Fanout) Release(b slab.Buffer) {
	if b.Valid() {
		f.store.release(b.ID().Set())
	}
}

// Discard ends a loan unpublished. On a stale one it does nothing.
func (f *Fanout) Discard(l slab.Loan) { f.Release(share(l)) }

func (f *Fanout) nextPass() uint64 {
	f.pass++
	return f.pass
}

// Stop gives up on pending deliveries, and refuses loans and samples from now on.
func (f *Fanout) Stop() {
	f.Backlog.abandonAll(f.ClosedError())
	f.closed = true
	f.Router.reroute()
	f.store.payloads.CloseHole()
}

// Close follows Stop, and finishes every link with state. It returns the number
// of jobs that members still have, and that nobody can redeliver from now on.
func (f *Fanout) Close(state link.State) (unfinished int) {
	f.released = true
	f.Router.finishSearches()
	f.history.clear()
	f.Links.limitLeftovers()
	for _, l := range slices.Backward(f.Links.all) {
		f.Links.finish(l, state)
		fault.At("end/link-finished")
		if l.group != nil {
			unfinished += f.Groups.dismiss(l)
		}
		f.Backlog.Advance() // what a member has given up may still go to another
	}
	f.Groups.close()
	if len(f.Links.all) > 0 || f.lending() { // they keep the pool's memory alive
		f.store.freeUnused()
	}
	for len(f.Links.all) > 0 {
		f.Links.disconnect(f.Links.all[len(f.Links.all)-1])
	}
	f.Router.close(state)
	f.Topics = newDictionary(nil, f.config.Key)
	f.store.closeFile()
	f.Tidy()
	return unfinished
}

func (f *Fanout) lending() bool { return f.store.payloads.Loans.Any() || f.store.payloads.Loans.ReservedBytes() > 0 }

// Tidy unmaps a closed publisher's pool once its last loan and reservation have ended.
func (f *Fanout) Tidy() {
	if f.released && !f.lending() {
		f.device.Retire()
		f.store.view.Close()
	}
}

// ClosedError returns the error for a call on a closed publisher.
func (f *Fanout) ClosedError() error {
	return fmt.Errorf("%w: the publisher of %q, or its session, has been closed", errs.ErrClosed, f.config.Key)
}
