package bench

import "io"

// socket moves whole payloads over a Unix stream socket. Its descriptor is in
// blocking mode, so each call waits in the kernel and not in Go's poller.
type socket struct {
	conn     io.ReadWriter
	payload  []byte
	sent     uint64
	received uint64
}

func newSocket(s *side, subject subject) *socket {
	return &socket{conn: s.socket, payload: make([]byte, subject.bytes)}
}

func openSocketPingPong(s *side, subject subject) (loop, error) {
	k := newSocket(s, subject)
	first, second := k.receive, k.send
	if s.Driver {
		first, second = second, first
	}
	return func(n int, times []int64) error {
		laps := startLaps(times)
		for i := range n {
			if err := first(1); err != nil {
				return err
			}
			if err := second(1); err != nil {
				return err
			}
			laps.mark(i)
		}
		return nil
	}, nil
}

func openSocketStream(s *side, subject subject) (loop, error) {
	k := newSocket(s, subject)
	return streamLoop(s, k.send, k.receive), nil
}

func (k *socket) send(n int) error {
	for range n {
		k.sent++
		fill(k.payload, k.sent)
		if _, err := k.conn.Write(k.payload); err != nil {
			return err
		}
	}
	return nil
}

func (k *socket) receive(n int) error {
	for range n {
		if _, err := io.ReadFull(k.conn, k.payload); err != nil {
			return err
		}
		k.received++
		if err := check(k.payload, k.received); err != nil {
			return err
		}
	}
	return nil
}
