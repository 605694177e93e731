package ipc

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/ipc/internal/domain"
	"github.com/samepage-ipc/samepage/ipc/internal/fanin"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
)

// retryAfter is how soon a session tries again after a failure.
const retryAfter = 100 * time.Millisecond

// newsState is how far a session has caught up with its peers.
type newsState struct {
	news, declarations uint64 // the board's counters, as last caught up with
	backlog
	receiver socket.Receiver
	greeting map[*socket.Conn]uint64 // accepted, and no link has come over them; in this order
	accepted uint64
	watches  map[*domain.Peer]*watch
	bereaved []*expectation
}

// backlog says what a failure has kept the session from doing.
type backlog struct {
	reading   error // declarations, so publishers may not know their subscribers
	accepting error // links, so subscribers may not have their oldest samples
	// mapping is the same for single subscribers, by ID. It is replaced, and never edited.
	mapping map[uint64]fanin.Obstacle
}

func (b *backlog) any() bool { return b.reading != nil || b.accepting != nil || b.mapping != nil }

// of returns why a subscriber may lack a link that has been sent to it.
func (b *backlog) of(sub *Subscriber) error {
	return cmp.Or(b.accepting, b.mapping[sub.declaration.ID].Err)
}

// catchUp acts on all that peers announced before the call. If forced, it also
// handles what they did not announce, such as their deaths.
func (s *Session) catchUp(force bool) backlog {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.catchUpLocked(force)
}

func (s *Session) catchUpLocked(force bool) backlog {
	if s.closed {
		return backlog{}
	}
	// Loaded before the work and stored after it, so that whoever finds it
	// stored finds the work done.
	news := s.hub.News()
	if !force && news == s.news && !s.any() {
		return backlog{}
	}
	s.accept(s.accepting != nil || s.mapping != nil)
	s.poller.Dispatch()
	if len(s.bereaved) > 0 {
		s.mourn()
	}
	// After the sockets: a peer announces and then connects, and taking its
	// connection uses up the wake-up.
	if declarations := s.hub.Declarations(); declarations != s.declarations || s.reading != nil {
		s.read()
		s.declarations = declarations
	}
	s.showLife()
	fault.At("news/caught-up")
	s.news = news

	if s.any() {
		s.upkeep.Reset(retryAfter)
	}
	return s.backlog
}

// showLife tells publishers that the session runs, and how many more links its Rings can take.
func (s *Session) showLife() {
	for _, entry := range s.entries {
		if s.hadRing {
			link.OfferRoom(entry.Board)
		}
		entry.Board.Beat()
	}
}

// read refreshes the view. After a failure, publishes fail until it succeeds.
func (s *Session) read() { s.reading = failed(s.refresh(), "reading the domain %s", s.domain.Path) }

// accept takes new connections, and with again set retries those taken before.
func (s *Session) accept(again bool) {
	if again {
		s.accepting, s.mapping = nil, nil
		byAge := func(a, b *socket.Conn) int { return cmp.Compare(s.greeting[a], s.greeting[b]) }
		for _, conn := range slices.SortedFunc(maps.Keys(s.greeting), byAge) {
			s.greet(conn)
		}
	}
	for _, entry := range s.entries {
		for door := range entry.Doors {
			s.acceptAt(entry, domain.Door(door))
		}
	}
}

func (s *Session) acceptAt(entry *domain.Entry, door domain.Door) {
	for s.accepting == nil {
		conn, err := entry.Doors[door].Accept()
		if err != nil {
			s.stall(nil, 0, err)
			return
		}
		fault.At("accept/connected")
		s.accepted++
		s.greeting[conn] = s.accepted
		s.greet(conn)
		if door == domain.ForRings {
			entry.Board.AcceptedRingLink()
			entry.Board.Beat()
			link.OfferRoom(entry.Board)
		}
	}
}

// stall notes why a link has not been attached, and if they are known, for whom and since which turn.
func (s *Session) stall(sub *Subscriber, turn uint64, err error) {
	if errors.Is(err, socket.ErrNothing) {
		return
	}
	err = twoKinds{failed(err, "accepting a publisher's link"), ErrLimit}
	if sub == nil {
		s.accepting = err
		return
	}
	id := sub.declaration.ID
	if earlier := s.mapping[id]; earlier.Err != nil && earlier.Since <= turn+1 {
		return
	}
	stalled := map[uint64]fanin.Obstacle{}
	maps.Copy(stalled, s.mapping)
	stalled[id] = fanin.Obstacle{Err: err, Since: turn + 1}
	s.mapping = stalled
}

var errQueued = fmt.Errorf("%w: an earlier link cannot be mapped", ErrLimit)

// greet attaches the link that a connection brings, once it has come.
func (s *Session) greet(conn *socket.Conn) {
	var (
		receiver *link.Receiver
		sub      *Subscriber // of a link that could not be mapped
		id, turn uint64
	)
	err := s.poller.Watch(conn, func(bool) { s.greet(conn) })
	if err == nil {
		err = s.receiver.Receive(conn, func(message []byte, files []*os.File) (err error) {
			if s.mapping != nil { // a later link must not take the room that an earlier one waits for
				if id, turn = link.Addressee(message); s.mapping[id].Err != nil && s.subscribers[id] != nil {
					sub = s.subscribers[id]
					return errQueued
				}
			}
			if receiver, err = link.Accept(conn, message, files); err == nil || domain.Corrupt(err) {
				return err
			}
			id, turn = link.Addressee(message)
			if sub = s.subscribers[id]; sub == nil {
				return io.EOF
			}
			return err
		})
	}
	empty := errors.Is(err, io.EOF) // it only came to wake the session, or its subscriber has closed
	if err != nil && !empty && !domain.Corrupt(err) {
		s.stall(sub, turn, err) // the link stays in the socket, with its samples
		return
	}
	delete(s.greeting, conn)
	if err != nil {
		if !empty {
			s.warn("ipc: refused a connection", "cause", err)
		}
		conn.Close()
		return
	}
	switch hello, sub := &receiver.Hello, s.subscribers[receiver.Hello.Subscriber]; {
	case sub == nil:
		receiver.Close()
	case hello.Geometry.Kind != sub.declaration.Queue:
		s.warn("ipc: refused a connection", "session", hello.Who, "cause", "its link is another kind of queue than was declared")
		receiver.Close()
	default:
		sub.attach(conn, receiver)
	}
}

// attach needs the session's lock.
func (s *Subscriber) attach(conn *socket.Conn, receiver *link.Receiver) {
	s.change(func() {
		if s.closed { // only to count what it brings
			s.queue.Attach(receiver)
			s.queue.Discard()
			return
		}
		if s.queue.Draining() { // its publisher learns of that before it pushes
			receiver.Close()
			return
		}
		s.stopExpecting(receiver.Hello.Source)
		var l *fanin.Link
		s.session.poller.HandOver(conn, func(hangup bool) {
			s.change(func() {
				if hangup {
					s.queue.HangUp(l)
				} else {
					s.queue.CutOff(l, socket.ErrMalformed)
				}
			})
		})
		l = s.queue.Attach(receiver)
	})
}

func (s *Session) stopListening() {
	s.upkeep.Stop()
	for conn := range s.greeting {
		conn.Close()
	}
	clear(s.greeting)
}
