package tensor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// Publisher lends the slots of its pool, and emits them as tensors on one key.
type Publisher struct {
	state       *publisherState
	transferred atomic.Bool
}

// publisherState is all of a publisher but its handle, so that [Publisher.Transfer] can give it to
// another.
type publisherState struct {
	key           string
	config        PublisherConfig
	data          *ipc.Publisher
	health        *healthSender // nil without ClockHealth
	gpu           *gpuPool      // nil for host memory
	syncedAtClose atomic.Bool   // used only with gpu
	loans         freeList[loanState]
}

// maxPreallocatedLoans bounds how many loans have their state made ahead of need.
const maxPreallocatedLoans = 1024

// DeclarePublisher returns a publisher for a key without wildcards. Its whole
// pool is allocated and touched now.
func DeclarePublisher(s *ipc.Session, key string, cfg PublisherConfig) (*Publisher, error) {
	key, err := keyexpr.Canonize(key)
	if err != nil {
		return nil, err
	}
	if err := keyexpr.ValidateKey(key); err != nil {
		return nil, invalidf("a tensor publisher needs one concrete key: %w", err)
	}
	if err := cfg.check(); err != nil {
		return nil, withKey(key, err)
	}
	cfg.Slots = cmp.Or(cfg.Slots, defaultSlots)
	cfg.MaxShape = slices.Clone(cfg.MaxShape)
	ps := &publisherState{key: key, config: cfg}
	plain := ipc.PublisherConfig{Slots: cfg.Slots, SlotBytes: cfg.SlotBytes, Encoding: Encoding, Timestamps: true}
	if cfg.Memory == Host {
		ps.data, err = s.DeclarePublisher(key, plain)
	} else {
		ps.data, ps.gpu, err = declareOnGPU(s, key, &cfg, plain)
	}
	if err != nil {
		return nil, err
	}
	if err := ps.startHealth(s); err != nil {
		return nil, errors.Join(err, ps.data.Close())
	}
	ps.loans.preallocate(min(cfg.Slots, maxPreallocatedLoans))
	return &Publisher{state: ps}, nil
}

// startHealth voids the health report of the key's previous publisher, which even one that never
// reports has to do. It keeps the sender only with ClockHealth.
func (ps *publisherState) startHealth(s *ipc.Session) error {
	health, err := declareHealthSender(s, ps.key, ps.data.Source())
	if err != nil {
		return err
	}
	if !ps.config.ClockHealth {
		return health.close()
	}
	ps.health = health
	return nil
}

// Key returns the publisher's key.
func (p *Publisher) Key() string { return p.state.key }

// Source returns what [Sample.Source] gives for this publisher's tensors.
func (p *Publisher) Source() ipc.Source { return p.state.data.Source() }

// Transfer moves the stream, with its outstanding loans, to a new handle.
// Subscribers see no change. The old handle then returns [ipc.ErrClosed], and
// closing it does nothing.
func (p *Publisher) Transfer() *Publisher {
	next := &Publisher{state: p.state}
	next.transferred.Store(p.transferred.Swap(true))
	return next
}

// checkNotTransferred returns an error if the handle has given up its state. The error is made
// elsewhere, so that this inlines.
func (p *Publisher) checkNotTransferred() error {
	if p.transferred.Load() {
		return p.transferredError()
	}
	return nil
}

func (p *Publisher) transferredError() error {
	return fmt.Errorf("%w: the publisher of %q has been transferred; use the handle that Transfer returned", ipc.ErrClosed, p.Key())
}

// CaptureTime labels a reading with the publisher's capture clock.
func (p *Publisher) CaptureTime(nanos int64) (Time, error) {
	if err := p.UpdateConnections(); errors.Is(err, ipc.ErrClosed) {
		return Time{}, err
	}
	if p.state.config.Clock == "" {
		return Time{}, withKey(p.Key(), errNoClock)
	}
	return Time{Clock: p.state.config.Clock, Nanos: nanos}, nil
}

// UpdateConnections catches up with subscribers that have come and gone, and
// returns why it could not, such as [ipc.ErrClosed]. Other calls catch up by
// themselves, so it is never required.
func (p *Publisher) UpdateConnections() error { return p.WaitSubscribers(context.Background(), 0) }

// WaitSubscribers waits until at least n subscribers match.
func (p *Publisher) WaitSubscribers(ctx context.Context, n int) error {
	if err := p.checkNotTransferred(); err != nil {
		return err
	}
	return p.state.data.WaitSubscribers(ctx, n)
}

// HasSubscribers reports whether any subscriber matches. It is false once the
// handle is closed or transferred.
func (p *Publisher) HasSubscribers() bool {
	return !p.transferred.Load() && p.state.data.HasSubscribers()
}

// Stats returns the counts for tensors, in which health reports have no part.
func (p *Publisher) Stats() ipc.PublisherStats { return p.state.data.Stats() }

// End closes the publisher and marks the end of its stream, which subscribers see
// after its last tensor. It takes no room in a queue, and waits for no subscriber,
// though see [Publisher.Sync]. If the publisher was closed already, no end was marked
// and the error is [ipc.ErrClosed].
func (p *Publisher) End() error {
	if err := p.checkNotTransferred(); err != nil {
		return err
	}
	return errors.Join(p.state.health.close(), p.state.data.End(), p.state.syncAtClose())
}

// Close closes the publisher without marking an end. What it has emitted is
// still delivered, and loans stay mapped until emitted or discarded. See also
// [Publisher.Sync].
func (p *Publisher) Close() error {
	if p.transferred.Load() {
		return nil
	}
	return errors.Join(p.state.health.close(), p.state.data.Close(), p.state.syncAtClose())
}
