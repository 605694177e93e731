package fanout

import (
	"os"
	"slices"

	"github.com/samepage-ipc/samepage/internal/device"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// Fanout hands one publisher's samples to its subscribers. It holds the parts, connects them, and closes them.
type Fanout struct {
	// The fast path reads these two.
	Writer Writer
	Topics Dictionary

	Router        Router
	Targets       Targets
	UnlinkedRings UnlinkedRings
	Links         Links
	Backlog       Backlog
	Flushes       Flushes

	Groups      Groups
	balancer    balancer
	Redeliverer Redeliverer
	drops       dropLog

	store     sampleStore
	Lender    Lender
	Shortages Shortages
	Decay     Decay

	history  history
	replayer replayer
	Searches Searches

	config Config
	phase  phase
	device *device.Mapping
}

// phase is how far a publisher has got in closing.
type phase uint8

const (
	running phase = iota
	stopped       // by Stop: it takes no more loans or samples
	closed        // by Close: no link needs the pool
)

// New makes a publisher's pool, and a fanout with no subscribers.
func New(config Config) (*Fanout, error) {
	f := &Fanout{config: config}
	if err := f.store.open(&f.config); err != nil {
		return nil, err
	}
	f.device = device.NewMapping(f.store.segment.view.Clone(), f.store.fixedBytes(), nil)
	f.wire()
	if config.RequireGroup != "" {
		f.Groups.findOrAdd(config.RequireGroup)
	}
	return f, nil
}

// SharePool returns a read-only descriptor of the pool for a subscriber, and fills in the pool's sizes in a link's message.
func (f *Fanout) SharePool(hello *link.Hello) (*os.File, error) {
	hello.FixedBytes = f.store.fixedBytes()
	hello.PayloadBytes = f.store.payloads.Size()
	hello.EnvelopeBytes = f.store.envelopes.Size()
	return f.store.segment.openReadOnly()
}

// File returns the publisher's own descriptor of the pool.
func (f *Fanout) File() *os.File { return f.store.segment.file }

// Device returns the publisher's own mapping of the pool, for a device layer.
func (f *Fanout) Device() *device.Mapping { return f.device }

// Payloads returns the pool that loans come from.
func (f *Fanout) Payloads() *slab.Pool { return f.store.payloads }

// Release drops a reference to a payload. For the zero Buffer it does nothing.
func (f *Fanout) Release(b slab.Buffer) {
	if b.Valid() {
		f.store.release(b.ID().Set())
	}
}

// Discard ends a loan unpublished. On a stale one it does nothing.
func (f *Fanout) Discard(l slab.Loan) { f.Release(share(l)) }

// Stopped reports whether Stop has been called. To its user, the publisher is closed from then on.
func (f *Fanout) Stopped() bool { return f.phase != running }

// ClosedError returns the error for a call on a publisher that has stopped.
func (f *Fanout) ClosedError() error { return f.config.closedError() }

// Stop is the first step of closing. It abandons the deliveries that wait, and refuses any further loan or sample.
func (f *Fanout) Stop() {
	f.Backlog.abandonAll(f.ClosedError())
	f.phase = stopped
	f.Router.invalidate()
	f.store.payloads.CloseHole() // which keeps loans off the fast path
}

// Close is the second step of closing. It leaves every link in a state, and frees what no subscriber can still
// read. It returns the number of jobs that members still have, and that nobody is left to redeliver.
func (f *Fanout) Close(state link.State) (unfinishedJobs int) {
	f.phase = closed
	f.Searches.finishAll()
	f.history.clear()
	f.Links.limitStoppedRings()
	for _, l := range slices.Backward(f.Links.all) {
		f.Links.finish(l, state)
		fault.At("end/link-finished")
		if l.group != nil {
			unfinishedJobs += f.Redeliverer.hangUpOn(l)
		}
		f.Backlog.Advance() // what a member has given up may still go to another
	}
	f.Redeliverer.dropAll()
	if len(f.Links.all) > 0 || f.store.isLent() { // they keep the pool's memory alive
		f.store.freeUnused()
	}
	for len(f.Links.all) > 0 {
		f.Links.disconnect(f.Links.all[len(f.Links.all)-1])
	}
	f.UnlinkedRings.close(state)
	f.Targets.reset()
	f.Router.reset()
	f.Topics = newDictionary(nil, f.config.Key)
	f.store.segment.closeFile()
	f.UnmapIfDone()
	return unfinishedJobs
}

// UnmapIfDone unmaps a closed publisher's pool once its last loan and reservation have ended.
func (f *Fanout) UnmapIfDone() {
	if f.phase == closed {
		f.unmapUnlessLent()
	}
}

// unmapUnlessLent is apart so that UnmapIfDone, which follows every slow publish, can be inlined.
func (f *Fanout) unmapUnlessLent() {
	if !f.store.isLent() {
		f.device.Retire()
		f.store.segment.view.Close()
	}
}
