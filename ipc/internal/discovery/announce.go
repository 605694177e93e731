package discovery

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
)

// reachedFunc is called for each session that an announcement has reached, with its publishers
// that are concerned. It takes over the connection to that session.
type reachedFunc func(peer *domain.Peer, conn *socket.Conn, publishers []domain.Declaration) error

// hangUp is the reachedFunc of a caller that only wants the session woken.
func hangUp(_ *domain.Peer, conn *socket.Conn, _ []domain.Declaration) error {
	conn.Close()
	return nil
}

// announce tells every other session that has a matching publisher to read the domain again,
// after some of this session's subscribers' declarations have been made or retracted.
func (n *Node) announce(changed []domain.Declaration, reached reachedFunc) error {
	if err := n.refresh(changed...); err != nil {
		return err
	}
	var failures error
	for peer, publishers := range n.matchingPublishers(changed) {
		switch err := notify(peer, publishers, reached); {
		case err == nil, errors.Is(err, errs.ErrGone):
		case domain.IsCorrupt(err):
			n.warnOfCorruptPeer(peer, err)
		default:
			failures = errors.Join(failures, fmt.Errorf("%w: cannot tell session %s: %w", errs.ErrShortage, peer.Who, err))
		}
	}
	return failures
}

func (n *Node) warnOfCorruptPeer(peer *domain.Peer, cause error) {
	n.config.Warn("ipc: cannot talk to a session in the domain", "session", peer.Who, "cause", cause)
}

// matchingPublishers returns the publishers in other sessions that match any of some subscribers, by session.
func (n *Node) matchingPublishers(subscribers []domain.Declaration) map[*domain.Peer][]domain.Declaration {
	byPeer := map[*domain.Peer][]domain.Declaration{}
	found := map[domain.Change]bool{}
	for i := range subscribers {
		for c := range n.catalog.Candidates(domain.Publisher, subscribers[i].Key) {
			if !c.Peer.Local && !found[c] && domain.Match(&c.Declaration, &subscribers[i], false) {
				found[c] = true
				byPeer[c.Peer] = append(byPeer[c.Peer], c.Declaration)
			}
		}
	}
	return byPeer
}

// notify advances one session's generation, which is enough for its next publish, and then
// connects to it, which wakes it if it is idle.
func notify(peer *domain.Peer, publishers []domain.Declaration, reached reachedFunc) error {
	control, err := peer.OpenControl()
	if err != nil {
		return err
	}
	control.AnnounceDeclaration()
	_ = control.Close()
	fault.At("declare/announced")

	conn, err := peer.Dial(domain.WakeSocket)
	switch {
	case errors.Is(err, unix.EAGAIN): // its backlog is full, so it has been woken already
		return nil
	case errors.Is(err, fs.ErrNotExist): // it has lost its socket, and catches up when it enters the domain again
		return nil
	case err != nil:
		return err
	}
	fault.At("declare/connected")
	return reached(peer, conn, publishers)
}

// retractSubscribers retracts some of the subscribers' declarations, and announces that.
func (n *Node) retractSubscribers(declarations []domain.Declaration) error {
	if len(declarations) == 0 {
		return nil
	}
	return errors.Join(n.registration.retract(declarations), n.announce(declarations, hangUp))
}

// withdraw retracts all of some subscriptions' declarations, and accepts their last links. A link that
// comes later carries nothing: its publisher asks whether the subscriber accepts, between sending it and
// pushing (models/close.pml).
func (n *Node) withdraw(subscriptions ...*Subscription) error {
	var declarations []domain.Declaration
	for _, s := range subscriptions {
		if !s.withdrawn {
			declarations = append(declarations, s.declarations()...)
		}
	}
	err := n.retractSubscribers(declarations)
	for _, s := range subscriptions {
		n.registration.setAccepting(s, false)
	}
	failures := n.poll()
	for _, s := range subscriptions {
		err = cmp.Or(err, failures.missingLink(s))
	}
	if err != nil {
		return errs.Wrapf(err, "ipc: withdrawing a subscription")
	}
	for _, s := range subscriptions {
		fault.At("unsubscribe/withdrawn")
		s.withdrawn = true
	}
	return nil
}
