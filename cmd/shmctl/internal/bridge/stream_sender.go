package bridge

import (
	"context"
	"errors"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	maxWindowMessages = 1024
	maxWindowBytes    = 8 << 20
)

// streamSender sends to a stream. It sends a window of messages without waiting, and
// keeps them until the server has stored them all.
//
// A server can refuse one message and store the next. So after a failure everything
// from that message on is sent again, and importers skip what is tentative and out of
// order. That rules out Nats-Msg-Id, by which the server would drop the second copies.
type streamSender struct {
	conn     *connection
	counters *counters
	stream   *stream

	window      []unconfirmed
	windowBytes int
	flushes     uint64 // the present window's number is one more
}

// unconfirmed is a message that the server may not have stored yet.
type unconfirmed struct {
	message
	ack jetstream.PubAckFuture // nil if it could not be sent
}

func (s *streamSender) send(ctx context.Context, m *message) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	u := unconfirmed{message: *m}
	u.data = slices.Clone(m.data)
	if u.flow.window == s.flushes+1 {
		u.stamp.flags |= flagTentative
	}
	u.flow.window = s.flushes + 1

	var sendErr error // flush sends the message again
	u.ack, sendErr = s.stream.api.PublishMsgAsync(u.stampedInHeader(), jetstream.WithRetryAttempts(0))
	s.window = append(s.window, u)
	s.windowBytes += len(u.data)

	full := len(s.window) == maxWindowMessages || s.windowBytes >= maxWindowBytes
	// An importer starts a flow at the first message that it sees, so that one must
	// be stored before any other is sent.
	if full || sendErr != nil || !u.flow.established {
		s.flush(ctx)
	}
	return nil
}

// flush waits until the window is stored. From the first message that is not, it sends
// each again and waits for it. Those that remain when ctx ends are counted as lost.
func (s *streamSender) flush(ctx context.Context) {
	storedSoFar := true
	for i := range s.window {
		u := &s.window[i]
		if storedSoFar {
			storedSoFar = u.awaitStored(ctx)
		}
		var err error
		if !storedSoFar {
			err = s.sendAgain(ctx, &u.message)
		}
		u.flow.established = true
		switch {
		case !u.completesSample:
		case err != nil:
			s.counters.lose(Unsent, err)
		default:
			s.counters.out.Add(1)
		}
	}
	clear(s.window)
	s.window = s.window[:0]
	s.windowBytes = 0
	s.flushes++
}

// awaitStored waits for the server's answer, and reports whether it stored the message.
func (u *unconfirmed) awaitStored(ctx context.Context) bool {
	if u.ack == nil {
		return false
	}
	select {
	case <-u.ack.Ok():
		return true
	case <-u.ack.Err():
	case <-ctx.Done():
	}
	return false
}

// sendAgain sends a message until the server stores it, or ctx ends.
func (s *streamSender) sendAgain(ctx context.Context, m *message) error {
	m.stamp.flags &^= flagTentative
	return s.conn.retry(ctx, "storing a message", func(ctx context.Context) error {
		_, err := s.stream.api.PublishMsg(ctx, m.stampedInHeader())
		if errors.Is(err, jetstream.ErrNoStreamResponse) { // the server may have lost its store
			_, lookUpErr := s.stream.lookUp(ctx)
			err = errors.Join(err, lookUpErr)
		}
		return err
	})
}
