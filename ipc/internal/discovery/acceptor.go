package discovery

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/internal/fanin"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
)

// acceptor takes the links that publishers send to a session, and gives each to its subscription.
//
// A link may hold samples already, so a shortage never makes the acceptor drop one. The link
// stays in its socket, and the failure is reported to the subscribers concerned until a retry succeeds.
type acceptor struct {
	node     *Node
	receiver socket.Receiver
	// pending is the connections whose links have not come or are not attached, numbered in order of arrival.
	pending  map[*socket.Conn]uint64
	arrivals uint64

	failure   error                     // see Failures.accepting
	obstacles map[uint64]fanin.Obstacle // see Failures.mapping
}

func (a *acceptor) failed() bool { return a.failure != nil || a.obstacles != nil }

// retry forgets the failures, and tries the pending connections again, oldest first.
func (a *acceptor) retry() {
	a.failure, a.obstacles = nil, nil
	byArrival := func(x, y *socket.Conn) int { return cmp.Compare(a.pending[x], a.pending[y]) }
	for _, conn := range slices.SortedFunc(maps.Keys(a.pending), byArrival) {
		a.receive(conn)
	}
}

// accept takes all new connections, and attaches the links that have come over them.
func (a *acceptor) accept() {
	for _, dir := range a.node.registration.dirs {
		for kind := range dir.Listeners {
			a.acceptAt(dir, domain.Socket(kind))
		}
	}
}

func (a *acceptor) acceptAt(dir *domain.SessionDir, kind domain.Socket) {
	for a.failure == nil {
		conn, err := dir.Listeners[kind].Accept()
		if err != nil {
			a.recordFailure(addressee{}, err)
			return
		}
		fault.At("accept/connected")
		a.arrivals++
		a.pending[conn] = a.arrivals
		a.receive(conn)
		if kind == domain.RingSocket {
			dir.Control.AcceptedRingLink()
			dir.Control.Heartbeat()
			link.AdvertiseRingLinks(dir.Control)
		}
	}
}

// addressee says whom a link that could not be mapped is for. The zero value means that this is unknown.
type addressee struct {
	subscription *Subscription
	ticket       uint64 // the link's samples all have later ones
}

// receive attaches the link that a pending connection brings. If it has not come yet, the poller calls again.
func (a *acceptor) receive(conn *socket.Conn) {
	var (
		receiver *link.Receiver
		to       addressee
	)
	err := a.node.poller.Watch(conn, func(bool) { a.receive(conn) })
	if err == nil {
		err = a.receiver.Receive(conn, func(message []byte, files []*os.File) (err error) {
			receiver, to, err = a.mapLink(conn, message, files)
			return err
		})
	}
	switch {
	case err == nil:
		delete(a.pending, conn)
		a.deliver(conn, receiver)
	case errors.Is(err, io.EOF): // it only came to wake the session, or its subscriber has closed
		delete(a.pending, conn)
		conn.Close()
	case domain.IsCorrupt(err):
		delete(a.pending, conn)
		a.node.config.Warn("ipc: refused a connection", "cause", err)
		conn.Close()
	default:
		a.recordFailure(to, err)
	}
}

var errEarlierLink = fmt.Errorf("%w: an earlier link cannot be mapped", errs.ErrShortage)

// mapLink maps the link that a message describes. The error is [io.EOF] if that fails and nobody wants the link.
func (a *acceptor) mapLink(conn *socket.Conn, message []byte, files []*os.File) (*link.Receiver, addressee, error) {
	if a.obstacles != nil { // a later link must not take the room that an earlier one waits for
		if to := a.addresseeOf(message); to.subscription != nil && a.obstacles[to.subscription.endpoint.ID].Err != nil {
			return nil, to, errEarlierLink
		}
	}
	receiver, err := link.Accept(conn, message, files)
	if err == nil || domain.IsCorrupt(err) {
		return receiver, addressee{}, err
	}
	to := a.addresseeOf(message)
	if to.subscription == nil {
		return nil, to, io.EOF
	}
	return nil, to, err
}

func (a *acceptor) addresseeOf(message []byte) addressee {
	id, ticket := link.Addressee(message)
	return addressee{a.node.subscriptions[id], ticket}
}

// deliver gives a mapped link to its subscription, or closes it.
func (a *acceptor) deliver(conn *socket.Conn, receiver *link.Receiver) {
	hello := &receiver.Hello
	switch s := a.node.subscriptions[hello.Subscriber]; {
	case s == nil:
		receiver.Close()
	case hello.Lanes.Kind != s.endpoint.Queue:
		a.node.config.Warn("ipc: refused a connection", "session", hello.Who, "cause", "its link is another kind of queue than was declared")
		receiver.Close()
	default:
		s.Waiter.Update(func() { s.attach(conn, receiver) })
	}
}

// recordFailure notes why a link has not been attached. That nothing has come yet is no failure.
func (a *acceptor) recordFailure(to addressee, err error) {
	if errors.Is(err, socket.ErrNothing) {
		return
	}
	err = errs.Also(errs.Wrapf(err, "accepting a publisher's link"), errs.ErrShortage)
	if to.subscription == nil {
		a.failure = err
		return
	}
	id := to.subscription.endpoint.ID
	obstacle := fanin.Obstacle{Err: err, Ticket: to.ticket + 1}
	if earlier := a.obstacles[id]; earlier.Err != nil && earlier.Ticket <= obstacle.Ticket {
		return
	}
	obstacles := map[uint64]fanin.Obstacle{}
	maps.Copy(obstacles, a.obstacles)
	obstacles[id] = obstacle
	a.obstacles = obstacles
}

func (a *acceptor) close() {
	for conn := range a.pending {
		conn.Close()
	}
	clear(a.pending)
}
