package fence

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Liveness is the two descriptors that tell consumers when a producer's streams are gone. Either is
// enough.
//
// A link's connection would not do: it closes with the publisher, or with the subscriber's session,
// while streams on both sides still run.
type Liveness struct {
	Process    *os.File // turns readable at exit, though a forked child has the pipe
	Pipe       *os.File // hangs up at exec too, and at Close
	pipeWriter *os.File
}

// NewLiveness returns descriptors that stand for this process.
func NewLiveness() (l Liveness, err error) {
	process, err := unix.PidfdOpen(os.Getpid(), unix.PIDFD_NONBLOCK)
	if err != nil {
		return l, os.NewSyscallError("pidfd_open", err)
	}
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_NONBLOCK|unix.O_CLOEXEC); err != nil {
		return l, errors.Join(os.NewSyscallError("pipe2", err), unix.Close(process))
	}
	file := func(fd int) *os.File { return os.NewFile(uintptr(fd), "liveness") }
	return Liveness{Process: file(process), Pipe: file(ends[0]), pipeWriter: file(ends[1])}, nil
}

// Close closes the descriptors, if there are any. Consumers take that for a death, so call it only
// once no fence is Pending.
func (l Liveness) Close() error {
	if l.pipeWriter == nil {
		return nil
	}
	return errors.Join(l.Process.Close(), l.Pipe.Close(), l.pipeWriter.Close())
}

// WatchLiveness calls ended, from another goroutine, when one of the descriptors of a [Liveness] says
// that the producer is gone. Closing the file ends the watch.
func WatchLiveness(file *os.File, ended func()) error {
	raw, err := file.SyscallConn()
	notPollable := file.SetReadDeadline(time.Time{}) // only files in the runtime's poller have deadlines
	if err := errors.Join(err, notPollable); err != nil {
		return fmt.Errorf("its publisher's life cannot be watched: %w", err)
	}
	go func() {
		if err := raw.Read(isReady); err == nil {
			ended()
		}
	}()
	return nil
}

func isReady(fd uintptr) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}
