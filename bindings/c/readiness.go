package main

import "C"

import (
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/ipc"
)

// readiness shows in an eventfd that there is something to receive, once asked to.
type readiness struct {
	raised atomic.Bool

	mu      sync.Mutex
	fd      int
	lowered chan struct{} // nil until the first open
	closed  bool
}

// open returns a new descriptor of the eventfd. Await returns once there is
// something to receive, or its source has closed.
func (r *readiness) open(await func()) (fd int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return -1, kindError{"samepage: the handle has been closed", ipc.ErrStale}
	}
	if r.lowered == nil {
		if r.fd, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err != nil {
			return -1, fmt.Errorf("%w: eventfd: %w", ipc.ErrShortage, err)
		}
		r.lowered = make(chan struct{}, 1)
		r.lowered <- struct{}{}
		go r.follow(await)
	}
	if fd, err = unix.FcntlInt(uintptr(r.fd), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return -1, fmt.Errorf("%w: dup: %w", ipc.ErrShortage, err)
	}
	return fd, nil
}

func (r *readiness) follow(await func()) {
	for range r.lowered {
		await()
		r.mu.Lock()
		if !r.closed {
			r.raise()
		}
		r.mu.Unlock()
	}
}

// raise sets the flag first, so that whoever the write wakes can lower it.
func (r *readiness) raise() {
	r.raised.Store(true)
	increment(r.fd)
}

func increment(eventfd int) { _, _ = unix.Write(eventfd, binary.NativeEndian.AppendUint64(nil, 1)) }

// lower follows a receive that found nothing. If a sample has come since, follow
// sees it at once.
func (r *readiness) lower() {
	if !r.raised.Load() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.raised.Swap(false) && !r.closed {
		_, _ = unix.Read(r.fd, make([]byte, 8))
		r.lowered <- struct{}{}
	}
}

// close leaves the callers' descriptors readable.
func (r *readiness) close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed = true; r.lowered == nil {
		return nil
	}
	r.raise()
	close(r.lowered)
	return unix.Close(r.fd)
}
