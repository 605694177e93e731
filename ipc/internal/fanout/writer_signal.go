package fanout

import (
	"github.com/samepage-ipc/samepage/internal/barrier"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// onRefusal says what becomes of a job that was pushed to a member too late, as that left.
type onRefusal bool

const (
	requeueIfRefused onRefusal = true  // it becomes an orphan
	callerRetries    onRefusal = false // the caller still has it, and tries another member
)

// signal completes a push. It evicts what Rings have no room for, wakes the subscribers that
// have asked for that, and counts those that the push has reached.
func (w *Writer) signal(refusal onRefusal) (o Outcome) {
	fenced := false
	for _, ln := range w.lanes {
		l := ln.link
		if ln.knownRoom() < 0 {
			w.links.settleEvicted(ln, ln.out.Ring.Trim())
			if ln.out.Corrupt() {
				o.Err = l.indeterminateError(w.config.Key)
				continue
			}
		}
		if ln.out.SignalSlowBits() == 0 {
			o.addReached(l)
			continue
		}
		if !fenced { // every lane's push precedes it, so one barrier is enough
			barrier.Own()
			fenced = true
		}
		ln.out.Signal()
		if fault.Enabled {
			fault.At("publish/signalled")
		}
		reached := l.sender.SubscriberState() == link.Open
		if !reached {
			reached = w.resolveLastPush(ln, refusal)
		}
		if reached {
			o.addReached(l)
		}
	}
	return o
}

// resolveLastPush stops sending to a subscriber that was found leaving after a push, and reports whether
// the samples will be received. If the subscriber has stopped reading, they are taken back.
func (w *Writer) resolveLastPush(ln *Lane, refusal onRefusal) (reached bool) {
	l := ln.link
	w.links.stopSendingToLeaver(l)
	if l.cutOff {
		return false
	}
	if accepted := l.sender.LastPushAccepted(&ln.out); accepted {
		return true
	}
	if fault.Enabled {
		fault.At("publish/refused")
	}
	l.stoppedReading = true
	w.chargeLedgers() // so that the ledger has the push just made
	for id := range ln.out.Unread() {
		if l.group != nil && refusal == requeueIfRefused && l.ledger.owes(id) {
			if s := w.store.metaOf(id); l.group.canTake(s.topic.key) {
				w.redeliverer.requeue(l.group, s, asFirstDelivery)
				reached = true
			}
		}
		w.links.settle(l, id.Set())
	}
	return reached
}
