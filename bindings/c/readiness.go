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

// readiness keeps an eventfd readable while a subscriber or a server has something to receive. It does
// nothing until the first open.
type readiness struct {
	readable atomic.Bool // written under mu, and read without it by every receive that finds nothing

	mu      sync.Mutex
	fd      int
	cleared chan struct{} // tells watch to wait again; nil until the first open
	closed  bool
}

// open returns a new descriptor of the eventfd. The function await must return once there is something
// to receive, or the receiver has closed.
func (r *readiness) open(await func()) (fd int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return -1, kindError{"samepage: the handle has been closed", ipc.ErrStale}
	}
	if r.cleared == nil {
		r.fd, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
		if err != nil {
			return -1, fmt.Errorf("%w: eventfd: %w", ipc.ErrShortage, err)
		}
		r.cleared = make(chan struct{}, 1)
		r.cleared <- struct{}{}
		go r.watch(await)
	}
	fd, err = unix.FcntlInt(uintptr(r.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return -1, fmt.Errorf("%w: dup: %w", ipc.ErrShortage, err)
	}
	return fd, nil
}

// watch sets the eventfd whenever await returns, and then waits until it has been cleared.
func (r *readiness) watch(await func()) {
	for range r.cleared {
		await()
		r.mu.Lock()
		if !r.closed {
			r.set()
		}
		r.mu.Unlock()
	}
}

// set makes the eventfd readable. It stores the flag first, so that whoever the write wakes can clear
// it. It needs the lock.
func (r *readiness) set() {
	r.readable.Store(true)
	signalEventfd(r.fd)
}

func signalEventfd(eventfd int) { _, _ = unix.Write(eventfd, binary.NativeEndian.AppendUint64(nil, 1)) }

// clear makes the eventfd unreadable, after a receive that found nothing. If a sample has come since,
// watch sees it at once.
func (r *readiness) clear() {
	if !r.readable.Load() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if wasReadable := r.readable.Swap(false); wasReadable && !r.closed {
		_, _ = unix.Read(r.fd, make([]byte, 8))
		r.cleared <- struct{}{}
	}
}

// close ends the watch, and leaves the callers' descriptors readable for good.
func (r *readiness) close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	if r.cleared == nil {
		return nil
	}
	r.set()
	close(r.cleared)
	return unix.Close(r.fd)
}
