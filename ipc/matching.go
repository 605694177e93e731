package ipc

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/fanout"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// Whoever changes a claim writes it and then reads everyone's, so of two that
// race at least one sees the other. A publisher acts on what it reads. A
// subscriber cannot, so it tells the publishers' sessions to read again.
//
// Everything here that does not run within a gate needs the session's lock.

func matches(publisher, subscriber *domain.Claim, local bool) bool {
	return Locality(publisher.Locality).allows(local) && Locality(subscriber.Locality).allows(local) &&
		(publisher.Everything || intersects(publisher.Key, subscriber.Key))
}

func intersects(a, b string) bool {
	return a == b || (strings.Contains(a, "*") || strings.Contains(b, "*")) && keyexpr.Intersects(a, b)
}

// refresh reads the domain's declarations and passes the changes to the publishers. It finds
// what some claims could meet, or with none what any of the publishers could.
func (s *Session) refresh(own ...domain.Claim) error {
	changes, err := s.view.Refresh(own...)
	relevant := map[*Publisher][]domain.Change{}
	for _, c := range changes {
		if c.Role != domain.Subscriber {
			continue
		}
		for p := range s.byKey.Near(c.Key) {
			if matches(&p.claim, &c.Claim, c.Peer.Local) {
				relevant[p] = append(relevant[p], c)
			}
		}
	}
	for p, changes := range relevant {
		p.apply(changes)
	}
	s.retractLapsed()
	return err
}

// introduce gives a new publisher the subscribers that are already known.
func (s *Session) introduce(p *Publisher) {
	var relevant []domain.Change
	for c := range s.view.Near(domain.Subscriber, p.claim.Key) {
		if matches(&p.claim, &c.Claim, c.Peer.Local) {
			relevant = append(relevant, c)
		}
	}
	p.apply(relevant)
}

func (p *Publisher) apply(changes []domain.Change) {
	if len(changes) > 0 {
		p.session.shedRings()
		p.change(func() {
			p.out.Router.Apply(changes)
			p.out.Backlog.Advance()
			if p.out.Router.Unlinked() {
				p.askForRelink()
			}
		})
	}
}

// beginSearching runs within the gate. It has another goroutine find the history that subscribers have asked for.
func (p *Publisher) beginSearching() {
	p.session.background.Go(func() {
		for {
			var search *fanout.Search
			if p.change(func() { search = p.out.Router.NextSearch() }); search == nil {
				return
			}
			found := search.Run()
			p.change(func() { p.out.Router.EndSearch(search, found) })
		}
	})
}

// askForRelink needs no lock.
func (p *Publisher) askForRelink() {
	p.unlinked.Store(true)
	p.session.unlinked.Store(true)
}

// relink tries again for links that could not be made, and logs the first time that
// it fails. A publish would do both, but history must not have to wait for one.
func (s *Session) relink() {
	var failure error
	s.shedRings()
	hasRoom := link.RingRoom() > 0
	for _, p := range s.publishers {
		if !p.unlinked.Swap(false) {
			continue
		}
		p.change(func() {
			failure = cmp.Or(p.out.Router.Link(), failure)
			p.out.Router.RetryRefused(hasRoom)
			if who, cause := p.out.Router.Refusal(); cause != nil && failure == nil {
				failure = fmt.Errorf("%s misses what is published on %q: %w", who, p.claim.Key, cause)
			}
			if p.out.Router.Unlinked() {
				p.askForRelink()
			}
		})
	}
	if failure != nil && !s.relinking {
		s.warn("ipc: cannot link to a subscriber, and will keep trying", "cause", failure)
	}
	s.relinking = failure != nil
}

// shedRings precedes whatever takes descriptors and cannot do without.
func (s *Session) shedRings() {
	if !s.linksRings.Load() {
		return
	}
	for excess := link.ExcessRings(); excess > 0 && s.linksRings.Swap(false); {
		for _, p := range s.publishers {
			var shed bool
			if p.change(func() { shed = p.out.Router.ShedRing() }); shed {
				s.linksRings.Store(true)
				if excess--; excess == 0 {
					break
				}
			}
		}
	}
}

// checkRoom returns why a subscriber should not be linked now. It runs within the publisher's gate.
func (p *Publisher) checkRoom(t *fanout.Target, to *link.Address) error {
	if t.Queue != link.Ring {
		return to.CheckRoom()
	}
	mayWait := socket.Backlog
	if waiting, _ := to.Board.RingLinks(); waiting > 0 && !t.Peer.Local {
		if mayWait = p.out.Router.MayWait(); !t.Refused() {
			to.AwaitAccepts(mayWait)
		}
	}
	return to.CheckRingRoom(mayWait)
}

// connect sends a link to a subscriber. It runs within the publisher's gate.
func (p *Publisher) connect(t *fanout.Target, l *fanout.Link, geometry link.Geometry) (sender *link.Sender, err error) {
	defer func() {
		// Trying again would never help, and would fail every publish meanwhile.
		if domain.Corrupt(err) {
			p.session.warn("ipc: cannot talk to a session in the domain", "session", t.Peer.Who, "cause", err)
			err = errs.ErrGone
		}
	}()
	to, err := t.Address()
	if err != nil {
		return nil, err
	}
	if sender, err = p.sendLink(t, l, to, geometry); err != nil {
		_ = to.Board.Close()
	}
	return sender, err
}

func (p *Publisher) sendLink(t *fanout.Target, l *fanout.Link, to link.Address, geometry link.Geometry) (sender *link.Sender, err error) {
	if err := p.checkRoom(t, &to); err != nil {
		if t.Peer.Dead() { // its board says what it did at the end
			return nil, errs.ErrGone
		}
		return nil, err
	}
	hello := link.Hello{
		Subscriber: t.ID, Source: p.claim.ID, Slot: p.claim.Slot, Who: p.session.who,
		Key: p.claim.Key, Everything: p.claim.Everything, Encoding: []byte(p.encoding), Geometry: geometry, Files: len(p.files),
	}
	if to.Conn, err = t.Peer.Dial(domain.DoorFor(t.Queue)); err != nil {
		return nil, err
	}
	if t.Queue == link.Ring {
		to.Board.SentRingLink()
		p.session.linksRings.Store(true)
	}
	fault.At("link/connected")
	pool, err := p.out.Offer(&hello)
	if err == nil {
		defer pool.Close() //nolint:errcheck // read-only
		err = p.session.poller.Watch(to.Conn, func(hangup bool) {
			p.change(func() { p.out.Links.Heard(l, hangup) })
		})
	}
	if err == nil {
		sender, err = link.Connect(to, hello, pool, p.session.board, p.files...)
	}
	if err != nil {
		to.Conn.Close()
	}
	return sender, err
}

type reachedFunc func(peer *domain.Peer, conn *socket.Conn, publishers []domain.Claim) error

// announce follows a change to subscribers' claims. For each other session with
// publishers that they meet, it passes those and a connection to reached, which
// then owns it.
func (s *Session) announce(claims []domain.Claim, reached reachedFunc) error {
	if err := s.refresh(claims...); err != nil {
		return err
	}
	audience := map[*domain.Peer][]domain.Claim{}
	met := map[domain.Change]bool{}
	for i := range claims {
		for c := range s.view.Near(domain.Publisher, claims[i].Key) {
			if !c.Peer.Local && !met[c] && matches(&c.Claim, &claims[i], false) {
				met[c], audience[c.Peer] = true, append(audience[c.Peer], c.Claim)
			}
		}
	}
	var failures error
	for peer, publishers := range audience {
		switch err := tell(peer, publishers, reached); {
		case err == nil, errors.Is(err, errs.ErrGone):
		case domain.Corrupt(err):
			s.warn("ipc: cannot talk to a session in the domain", "session", peer.Who, "cause", err)
		default:
			failures = errors.Join(failures, fmt.Errorf("%w: cannot tell session %s: %w", ErrLimit, peer.Who, err))
		}
	}
	return failures
}

// tell announces a change to one session, and wakes it.
func tell(peer *domain.Peer, publishers []domain.Claim, reached reachedFunc) error {
	board, err := peer.OpenBoard()
	if err != nil {
		return err
	}
	board.AnnounceDeclaration()
	_ = board.Close()
	fault.At("declare/announced")
	// The news is enough for a publish. The connection wakes a session that is
	// idle. One with a full backlog has been woken already, and one that has lost
	// its socket catches up when it enters the domain again.
	conn, err := peer.Dial(domain.ForWakeUps)
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	fault.At("declare/connected")
	return reached(peer, conn, publishers)
}

// retract withdraws subscribers' claims.
func (s *Session) retract(claims []domain.Claim) error {
	if len(claims) == 0 {
		return nil
	}
	return errors.Join(s.undeclare(claims), s.announce(claims, hangUp))
}

// withdraw retracts all of some subscribers' claims and accepts their last
// links. A link that comes later carries nothing: its publisher looks at the
// news between sending it and pushing.
func (s *Session) withdraw(subscribers []*Subscriber) error {
	var claims []domain.Claim
	for _, sub := range subscribers {
		if !sub.withdrawn {
			claims = append(claims, sub.claims()...)
		}
	}
	err := s.retract(claims)
	behind := s.catchUpLocked(true)
	for _, sub := range subscribers {
		err = cmp.Or(err, behind.of(sub))
	}
	if err != nil {
		return failed(err, "ipc: withdrawing a subscription")
	}
	for _, sub := range subscribers {
		fault.At("unsubscribe/withdrawn")
		sub.withdrawn = true
	}
	return nil
}
