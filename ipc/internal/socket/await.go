package socket

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Await waits, without a thread, until the connection has a message or has been
// closed, or the context ends. It fails only if it cannot wait.
func (c *Conn) Await(ctx context.Context) error {
	if isReady(c.fd, unix.POLLIN) {
		return nil
	}
	fd, err := unix.FcntlInt(uintptr(c.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("fcntl(F_DUPFD_CLOEXEC)", err)
	}
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close() //nolint:errcheck // only polled
	defer context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Now()) })()
	raw, err := file.SyscallConn()
	if err == nil {
		err = raw.Read(func(uintptr) bool { return isReady(c.fd, unix.POLLIN) })
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// GrowDescriptorTable grows the process's table of descriptors, in one step, for awaiting n
// connections at once. Left to itself it doubles as it fills, and with several
// threads each doubling waits some milliseconds for the kernel's RCU.
func GrowDescriptorTable(n int) {
	fd, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return // the connections will say so
	}
	if high, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, fd+2*n); err == nil {
		_ = unix.Close(high)
	}
	_ = unix.Close(fd)
}
