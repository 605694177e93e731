package ipc

import (
	"github.com/samepage-ipc/samepage/internal/gate"
	"github.com/samepage-ipc/samepage/ipc/internal/discovery"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/fanin"
	"github.com/samepage-ipc/samepage/ipc/internal/wake"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// Subscriber receives, in one queue, the samples of every publisher that matches
// any of its key expressions.
type Subscriber struct {
	gate   gate.Gate
	waiter *wake.Waiter

	// These need the gate.
	queue *fanin.Queue
	// logFirstLoss is set until the first loss, if the user has left the kind of queue to the default.
	logFirstLoss bool
	// endsDue is how many of the configured Publishers have not been reported gone.
	endsDue int
	// strandedLogged is as much of the queue's count of stranded jobs as has been logged.
	strandedLogged uint64
	// atLimitSince is when a waiting receive met the holding limit. The next release sets it to zero.
	atLimitSince int64
	burst        burstState

	ready readyChannel

	// These never change.
	session       *Session
	subscription  *discovery.Subscription
	declaration   domain.Endpoint // without the ID and the waiter
	key           string          // the first expression, for messages
	retainPayload bool
	quietStranded bool
}

// SubscriberStats is a subscriber's counts. Received, Missed and Waiting add up
// to what has been published to it.
type SubscriberStats struct {
	Received, Missed          uint64
	Waiting, Held, Publishers int
	// Stranded is the jobs that a member has forfeited, or left unread as it closed,
	// after their publisher had gone. Nobody will do them.
	Stranded uint64
}

// DeclareSubscriber returns a subscriber to a key expression. It gets whatever is
// published after DeclareSubscriber returns.
func (s *Session) DeclareSubscriber(keyExpr string, cfg SubscriberConfig) (*Subscriber, error) {
	key, err := keyexpr.Canonize(keyExpr)
	if err != nil {
		return nil, err
	}
	sub := &Subscriber{
		session:       s,
		key:           key,
		retainPayload: cfg.RetainPayload,
		logFirstLoss:  cfg.Queue == Queue{} && cfg.Group == "",
		endsDue:       cfg.Publishers,
		quietStranded: cfg.QuietStranded,
	}
	if cfg.Exclusive {
		sub.gate.MakeExclusive()
	}
	sub.declaration, err = cfg.endpoint()
	if err == nil {
		err = s.node.DeclareSubscription(sub.subscriptionConfig(&cfg))
	}
	if err != nil {
		return nil, errs.Wrapf(err, "declaring a subscriber to %q", key)
	}
	return sub, nil
}

func (s *Subscriber) subscriptionConfig(cfg *SubscriberConfig) discovery.SubscriptionConfig {
	return discovery.SubscriptionConfig{
		Endpoint:         s.declaration,
		Key:              s.key,
		ReportEnds:       cfg.ReportEnds || cfg.Publishers > 0,
		ExpectedEncoding: cfg.ExpectedEncoding,
		Owner:            s,
		Gate:             &s.gate,
		Created: func(subscription *discovery.Subscription) {
			s.subscription = subscription
			s.waiter = subscription.Waiter
			s.queue = subscription.Queue
		},
		SessionClosed: s.warnOfUnreadJobs,
	}
}

// Add subscribes to one more key expression. A sample that matches several is
// delivered once, and adding one that is there already does nothing.
func (s *Subscriber) Add(keyExpr string) error { return s.subscription.Add(keyExpr) }

// Remove unsubscribes from a key expression. Samples that are waiting stay.
func (s *Subscriber) Remove(keyExpr string) error { return s.subscription.Remove(keyExpr) }

// Stats returns the subscriber's counts. It makes a few system calls.
func (s *Subscriber) Stats() SubscriberStats {
	s.session.node.Poll()
	s.gate.Lock()
	defer s.gate.Unlock()
	_ = s.subscription.CatchUp(&s.gate) // the counts are still the best that is known
	stats := s.queue.Stats()
	open, _ := s.subscription.Publishers()
	return SubscriberStats{
		Received:   stats.Received,
		Missed:     stats.Missed + s.subscription.MissedUnlinked(),
		Waiting:    stats.Waiting,
		Held:       stats.Held,
		Publishers: open,
		Stranded:   s.queue.Jobs.Stranded(),
	}
}

// Drain stops new samples from coming. Receiving returns those that wait, and
// then [ErrDisconnected]. Every publish that counted this subscriber as reached
// is among them.
func (s *Subscriber) Drain() error { return s.subscription.Drain() }

// Close drops the samples that wait and ends all waits with [ErrClosed].
// Samples that are held stay valid until they are released. A member's unread jobs
// go back to their publishers, and it logs how many have none left to go to.
func (s *Subscriber) Close() error {
	err := s.subscription.Close()
	s.gate.Lock()
	stranded := s.takeUnloggedStranded()
	s.gate.Unlock()
	s.logStranded(stranded)
	return err
}
