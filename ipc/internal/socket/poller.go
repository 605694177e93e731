package socket

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Poller watches a session's sockets. It is an epoll instance that Go's own
// poller watches in turn, so waiting costs no thread, and any goroutine can
// bring the session up to date without waiting for another.
type Poller struct {
	file *os.File

	mu       sync.Mutex
	fd       int // -1 once closed
	handlers map[int32]Handler
	next     int32
}

// Handler is told that a socket has input, or that its peer has hung up.
type Handler func(hangup bool)

// NewPoller returns a poller that watches nothing.
func NewPoller() (*Poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, errors.Join(os.NewSyscallError("fcntl", err), unix.Close(fd))
	}
	return &Poller{file: os.NewFile(uintptr(fd), "epoll"), fd: fd, handlers: map[int32]Handler{}}, nil
}

// Watch makes Dispatch call handler, once for each event, until c is closed.
// It does nothing if c is watched already.
func (p *Poller) Watch(c *Conn, handler Handler) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.poller != nil {
		return nil
	}
	p.next++
	for p.handlers[p.next] != nil { // the tokens have gone round
		p.next++
	}
	if err := p.control(unix.EPOLL_CTL_ADD, c.fd, p.next); err != nil {
		return err
	}
	c.poller = p
	c.token = p.next
	p.handlers[c.token] = handler
	return nil
}

// HandOver gives a watched connection a new handler, which also hears of a
// hang-up that the old one was told about.
func (p *Poller) HandOver(c *Conn, handler Handler) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.handlers[c.token] = handler
	_ = p.control(unix.EPOLL_CTL_MOD, c.fd, c.token) // allocates nothing, so cannot fail
}

// control adds or changes a descriptor in the epoll set. Events carry a token and not the
// descriptor, which can be reused while its event is in hand.
func (p *Poller) control(op, fd int, token int32) error {
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLRDHUP | unix.EPOLLET, Fd: token}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.fd, op, fd, &event))
}

func (p *Poller) forget(c *Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.handlers, c.token)
	if p.fd >= 0 {
		_ = unix.EpollCtl(p.fd, unix.EPOLL_CTL_DEL, c.fd, nil)
	}
}

// Dispatch handles the events that have happened so far. It must not overlap
// itself or Close.
func (p *Poller) Dispatch() {
	var events [64]unix.EpollEvent
	for {
		n, err := unix.EpollWait(p.fd, events[:], 0)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		for _, event := range events[:max(n, 0)] {
			p.mu.Lock()
			handler := p.handlers[event.Fd]
			p.mu.Unlock()
			if handler != nil {
				handler(event.Events&(unix.EPOLLRDHUP|unix.EPOLLHUP|unix.EPOLLERR) != 0)
			}
		}
		if n <= 0 { // a handler may have caused more
			return
		}
	}
}

// Run calls dispatch whenever there may be events, until Close.
func (p *Poller) Run(dispatch func()) {
	raw, err := p.file.SyscallConn()
	if err != nil { // it has been closed already
		return
	}
	_ = raw.Read(func(fd uintptr) bool {
		if isReady(int(fd), unix.POLLIN) { // the first call comes with no event
			dispatch()
		}
		return false
	})
}

// Close ends Run, and waits for a dispatch that is under way. Connections stay open.
func (p *Poller) Close() {
	p.mu.Lock()
	p.fd = -1
	p.mu.Unlock()
	_ = p.file.Close()
}
