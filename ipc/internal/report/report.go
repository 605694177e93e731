// Package report is a session's answer to an inspector: JSON in a sealed
// segment, so that sending it never waits, whatever its size.
package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/samepage-ipc/samepage/ipc/inspect"
	"github.com/samepage-ipc/samepage/ipc/internal/socket"
	"github.com/samepage-ipc/samepage/shm"
)

var format = shm.Format{Name: "samepage/report", Version: 1}

// maxBytes is above what a process with every link and lane in use has to say.
const maxBytes = 128 << 20

// Report is the counts of one session's endpoints.
type Report struct {
	Publishers  map[inspect.ID]inspect.PublisherCounts  `json:"publishers"`
	Subscribers map[inspect.ID]inspect.SubscriberCounts `json:"subscribers"`
}

// Send gives the report to each inspector that is still there.
func (r *Report) Send(inspectors []*socket.Conn) error {
	text, _ := json.Marshal(r) // numbers and strings cannot fail
	segment, err := shm.New(format, len(text), shm.ReadOnly)
	if err != nil {
		return err
	}
	copy(segment.Bytes(), text)
	for _, conn := range inspectors {
		_ = conn.Send([]byte(format.Name), segment.File()) // one that gets nothing asks again
	}
	return segment.Close()
}

var receivers = sync.Pool{New: func() any { return new(socket.Receiver) }}

// Receive reads the report that has come over a connection. Without one, the
// error is that of [socket.Receiver.Receive].
func Receive(conn *socket.Conn) (r Report, err error) {
	receiver := receivers.Get().(*socket.Receiver)
	defer receivers.Put(receiver)
	err = receiver.Receive(conn, func(_ []byte, files []*os.File) error {
		if len(files) != 1 {
			return socket.ErrMalformed
		}
		segment, err := shm.Attach(files[0], format, shm.ReadOnly)
		if err != nil {
			return err
		}
		return errors.Join(r.decode(segment.Bytes()), segment.Close())
	})
	return r, err
}

func (r *Report) decode(text []byte) error {
	if len(text) > maxBytes {
		return fmt.Errorf("%w: %d bytes", socket.ErrMalformed, len(text))
	}
	// A decoder parses its own copy, which the sender cannot change, and stops at
	// the first hole.
	if err := json.NewDecoder(bytes.NewReader(text)).Decode(r); err != nil {
		return fmt.Errorf("%w: %s", socket.ErrMalformed, err.Error()) // unwrapped, io.EOF would mean no answer
	}
	if !r.possible() {
		return fmt.Errorf("%w: it has an impossible count", socket.ErrMalformed)
	}
	return nil
}

// possible reports whether every count is in range. That spares users negative counts, and sums that overflow.
func (r *Report) possible() bool {
	var all uint64
	add := func(counts ...int) {
		for _, n := range counts {
			all |= uint64(n)
		}
	}
	for _, s := range r.Subscribers {
		add(s.Waiting, s.Held, s.Fullest)
	}
	for _, p := range r.Publishers {
		add(p.AwaitingRoom, p.AwaitingMemory, p.Pool.Budget, p.Pool.Resident, p.Pool.InUse, p.Pool.Loans, p.Pool.Loaned, p.Pool.History, p.Refused.Bytes)
		for _, c := range p.Pool.Classes {
			add(c.Size, c.Slabs, c.Buffers, c.InUse)
		}
		for _, g := range p.Groups {
			add(g.Members, g.Blocked, g.Orphaned, g.OrphanedBytes)
		}
		for _, l := range p.Links {
			add(l.Queued, l.Held, l.QueuedBytes, l.HeldBytes)
			for _, ln := range l.Lanes {
				add(ln.Priority, ln.Capacity, ln.Unread(), ln.Blocked)
			}
		}
	}
	return all < shm.MaxSize
}
