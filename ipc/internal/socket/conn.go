// Package socket is the sockets between sessions. A connection carries at most
// one message, with descriptors, and after that only wake-ups going back. Its closing
// is the notice that its process has let go of the link, by choice or by death.
package socket

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/fault"
	_ "github.com/samepage-ipc/samepage/internal/linuxonly" // a plain error elsewhere
	"github.com/samepage-ipc/samepage/ipc/internal/descriptors"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
)

const (
	// Backlog is how many connections can wait at a listener.
	Backlog    = 4096
	maxMessage = 64 << 10
	maxFiles   = 8 // one more than any message has
)

var (
	// ErrNothing means that no message or connection has arrived yet.
	ErrNothing = errors.New("link: nothing yet")
	// ErrMalformed means that the peer sent what no session would.
	ErrMalformed = errors.New("link: malformed message")

	errNoProc = errors.New("sockets are reached through /proc, which is not mounted for this process")
)

// Conn is a socket that never blocks. Close must not overlap its other methods.
type Conn struct {
	fd     int
	poller *Poller
	token  int32
	shut   bool // it is a listener that takes no more connections
}

func newConn(fd int) *Conn {
	descriptors.Count(1)
	return &Conn{fd: fd}
}

// openSocket makes a socket and calls use with it and with a short name for path,
// since an address holds only 107 bytes. The name goes through /proc/thread-self,
// because /proc/self has no descriptors once the main thread has exited.
func openSocket(op, path string, use func(fd int, address unix.Sockaddr) error) (*Conn, error) {
	dir, err := unix.Open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: op, Path: path, Err: err}
	}
	defer unix.Close(dir) //nolint:errcheck // only a name
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	alias := fmt.Sprintf("/proc/thread-self/fd/%d", dir)
	if err := use(fd, &unix.SockaddrUnix{Name: filepath.Join(alias, filepath.Base(path))}); err != nil {
		if errors.Is(err, unix.ENOENT) && unix.Access(alias, unix.F_OK) != nil {
			err = errNoProc // which says nothing about path
		}
		return nil, errors.Join(&os.PathError{Op: op, Path: path, Err: err}, unix.Close(fd))
	}
	return newConn(fd), nil
}

// Listen binds a listener at path, with room for about so many connections to wait.
func Listen(path string, backlog int) (*Conn, error) {
	return openSocket("listen", path, func(fd int, address unix.Sockaddr) error {
		if err := unix.Bind(fd, address); err != nil {
			return err
		}
		return unix.Listen(fd, backlog)
	})
}

// Dial connects to a listener, whose process need not be running. The error
// matches [errs.ErrGone] if the listener has closed, and [os.ErrNotExist] if its name is missing.
func Dial(path string) (*Conn, error) {
	c, err := openSocket("connect", path, unix.Connect)
	switch {
	case errors.Is(err, unix.ECONNREFUSED):
		return nil, errs.ErrGone
	case errors.Is(err, unix.EAGAIN):
		return nil, fmt.Errorf("it is probably stopped, and its backlog of %d connections (or net.core.somaxconn) is full: %w", Backlog, err)
	}
	return c, err
}

// Accept returns the next connection to a listener, or [ErrNothing].
func (c *Conn) Accept() (*Conn, error) {
	// Out of descriptors, accept fails even when nobody is waiting.
	if c.fd < 0 || !isReady(c.fd, unix.POLLIN) {
		return nil, ErrNothing
	}
	fd, _, err := unix.Accept4(c.fd, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
	if c.shut && (errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINVAL)) {
		c.Close()
		return nil, ErrNothing
	}
	if err != nil {
		return nil, os.NewSyscallError("accept", err)
	}
	return newConn(fd), nil
}

// Shut makes a listener refuse new connections. It closes once those that wait have been accepted.
func (c *Conn) Shut() { c.shut = unix.Shutdown(c.fd, unix.SHUT_RD) == nil }

// isReady reports whether a descriptor has any of some poll(2) events now.
func isReady(fd int, events int16) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: events}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return n != 0 // on an error, the caller's own call will say more
		}
	}
}

// Send sends the connection's message. The kernel keeps it, and the files, even
// if this process exits before it is read.
func (c *Conn) Send(message []byte, files ...*os.File) error {
	fds := make([]int, len(files))
	for i, file := range files {
		fds[i] = int(file.Fd())
	}
	defer runtime.KeepAlive(files)
	err := unix.Sendmsg(c.fd, message, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL)
	switch {
	case errors.Is(err, unix.EPIPE), errors.Is(err, unix.ECONNRESET):
		return errs.ErrGone
	case errors.Is(err, unix.ETOOMANYREFS):
		return fmt.Errorf("this user has more descriptors in flight than RLIMIT_NOFILE allows, in links that stopped sessions have yet to accept: %w", err)
	}
	return os.NewSyscallError("sendmsg", err)
}

// Receiver reads messages. It holds the buffer for them.
type Receiver struct{ buffer [maxMessage]byte }

// Receive gives a connection's message to use, and consumes it only if use
// succeeds, so that a process short of descriptors or memory can try again. The
// arguments are valid during the call, but use may keep a file by replacing it with
// nil. If there is no message the error is [ErrNothing], or [io.EOF] if there never will be.
func (r *Receiver) Receive(c *Conn, use func(message []byte, files []*os.File) error) error {
	control := make([]byte, unix.CmsgSpace(4*maxFiles))
	n, controlLen, flags, _, err := unix.Recvmsg(c.fd, r.buffer[:], control, unix.MSG_PEEK|unix.MSG_CMSG_CLOEXEC)
	switch {
	case errors.Is(err, unix.EAGAIN):
		return ErrNothing
	case errors.Is(err, unix.ECONNRESET):
		return io.EOF
	case err != nil:
		return os.NewSyscallError("recvmsg", err)
	}
	files := filesIn(control[:controlLen])
	defer func() {
		for _, file := range files {
			_ = file.Close()
		}
	}()
	switch {
	case n == 0:
		return io.EOF
	case flags&unix.MSG_TRUNC != 0 || len(files) == maxFiles:
		return ErrMalformed
	case flags&unix.MSG_CTRUNC != 0:
		return os.NewSyscallError("recvmsg", unix.EMFILE)
	}
	fault.At("accept/peeked")
	if err := use(r.buffer[:n], files); err != nil {
		return err
	}
	fault.At("accept/mapped")
	_, _ = unix.Read(c.fd, r.buffer[:1]) // cannot fail after the peek; drops the rest
	return nil
}

func filesIn(control []byte) (files []*os.File) {
	messages, _ := unix.ParseSocketControlMessage(control) // the kernel wrote it
	for i := range messages {
		fds, _ := unix.ParseUnixRights(&messages[i])
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "received descriptor"))
		}
	}
	return files
}

const wakeUp = 'w'

// Wake sends a wake-up, and reports false if either end has hung up. It is for the end
// that has read the message: a peer that dies with unread input resets the connection.
func (c *Conn) Wake() bool {
	if c.fd >= 0 {
		_ = unix.Send(c.fd, []byte{wakeUp}, unix.MSG_NOSIGNAL) // a full socket has wake-ups enough
	}
	return !c.HungUp()
}

// TakeWakeUps reads what has arrived, and reports whether it was only wake-ups.
func (c *Conn) TakeWakeUps() bool {
	const most = 4096 // more than a socket holds, so that a flood cannot keep the caller here
	var message [2]byte
	for range most {
		n, err := unix.Read(c.fd, message[:])
		if err != nil || n == 0 && c.HungUp() {
			break
		}
		if n != 1 || message[0] != wakeUp {
			return false
		}
	}
	return true
}

// HungUp reports whether either end has closed the connection.
func (c *Conn) HungUp() bool { return c.fd < 0 || isReady(c.fd, unix.POLLRDHUP) }

// Close hangs up. It may be called twice.
func (c *Conn) Close() {
	if c.fd < 0 {
		return
	}
	if c.poller != nil {
		c.poller.forget(c)
	}
	// A child between fork and exec shares the socket, and would delay the notice.
	_ = unix.Shutdown(c.fd, unix.SHUT_RDWR)
	fault.At("close/shut-down")
	_ = unix.Close(c.fd)
	c.fd = -1
	descriptors.Count(-1)
}
