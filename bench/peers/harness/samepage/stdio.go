package main

import (
	"errors"
	"io"
	"os"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// rawStdin reads standard input through the runtime's poller and raw system calls.
//
// An ordinary system call wakes the runtime's monitor thread, which then runs
// every 20 µs for a while, on the one CPU that this process has. A long stream
// pays for that once, but slices of a few milliseconds would pay every time.
type rawStdin struct{ conn syscall.RawConn }

func openRawStdin() rawStdin {
	must(unix.SetNonblock(unix.Stdin, true))
	conn, err := os.NewFile(uintptr(unix.Stdin), "stdin").SyscallConn()
	must(err)
	return rawStdin{conn}
}

func (in rawStdin) Read(buffer []byte) (n int, err error) {
	pollErr := in.conn.Read(func(fd uintptr) (done bool) {
		n, err = transfer(unix.SYS_READ, fd, buffer)
		return !errors.Is(err, unix.EAGAIN)
	})
	err = errors.Join(err, pollErr)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

// reply prints a line of times, by raw system calls for the same reason.
func reply(times []int64) {
	var line []byte
	for _, t := range times {
		line = append(strconv.AppendInt(line, t, 10), ' ')
	}
	line = append(line, '\n')
	for len(line) > 0 {
		n, err := transfer(unix.SYS_WRITE, uintptr(unix.Stdout), line)
		must(err)
		line = line[n:]
	}
}

// transfer reads or writes without telling the runtime.
func transfer(call, fd uintptr, buffer []byte) (int, error) {
	for {
		n, _, errno := unix.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(buffer))), uintptr(len(buffer)))
		if errno == 0 {
			return int(n), nil
		}
		if errno != unix.EINTR {
			return 0, errno
		}
	}
}
