package latency

import "io"

// A socket moves whole payloads over a Unix stream socket, for comparison. Its descriptor
// is in blocking mode, so each call waits in the kernel and not in Go's poller.
type socket struct {
	conn     io.ReadWriter
	payload  []byte
	sent     uint64 // messages, which are numbered from 1
	received uint64
}

func newSocket(w *worker, messageBytes int) *socket {
	return &socket{conn: w.socket, payload: make([]byte, messageBytes)}
}

func openSocketPingPong(w *worker, s subject) (loop, error) {
	sock := newSocket(w, s.bytes)
	first, second := sock.receive, sock.send
	if w.config.IsDriver {
		first, second = sock.send, sock.receive
	}
	return func(n int, times []int64) error {
		watch := startStopwatch(times)
		for i := range n {
			if err := first(1); err != nil {
				return err
			}
			if err := second(1); err != nil {
				return err
			}
			watch.lap(i)
		}
		return nil
	}, nil
}

func openSocketStream(w *worker, s subject) (loop, error) {
	sock := newSocket(w, s.bytes)
	return streamLoop(w, sock.send, sock.receive), nil
}

func (s *socket) send(n int) error {
	for range n {
		s.sent++
		fillPayload(s.payload, s.sent)
		if _, err := s.conn.Write(s.payload); err != nil {
			return err
		}
	}
	return nil
}

func (s *socket) receive(n int) error {
	for range n {
		if _, err := io.ReadFull(s.conn, s.payload); err != nil {
			return err
		}
		s.received++
		if err := checkPayload(s.payload, s.received); err != nil {
			return err
		}
	}
	return nil
}
