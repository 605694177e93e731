package mq

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/samepage-ipc/samepage/ipc"
)

// errnoError makes an error match psmq's errno too, without changing its text.
type errnoError struct {
	error
	errno syscall.Errno
}

func (e *errnoError) Unwrap() []error { return []error{e.error, e.errno} }

func failf(errno syscall.Errno, format string, args ...any) error {
	return &errnoError{fmt.Errorf(format, args...), errno}
}

var (
	errNilClient  = failf(syscall.EINVAL, "%w: the mq client is nil", ipc.ErrInvalid)
	errEmptyTopic = failf(syscall.EINVAL, `%w: the topic is empty; give one such as "/a/b"`, ipc.ErrInvalidKey)
	errClosed     = failf(syscall.EBADF, "%w: the mq client is closed, or did not come from Open", ipc.ErrClosed)
	errEmpty      = failf(syscall.ETIMEDOUT, "%w", ipc.ErrEmpty)
)

func badTopic(topic, cause string) error {
	return failf(syscall.EBADMSG, "%w: the topic %q %s", ipc.ErrInvalidKey, topic, cause)
}

// withErrno adds psmq's errno, if it has one, to an error from package ipc.
func withErrno(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ipc.ErrEmpty):
		return errEmpty
	case errors.Is(err, ipc.ErrClosed), errors.Is(err, ipc.ErrDisconnected):
		return &errnoError{err, syscall.EBADF}
	case errors.Is(err, ipc.ErrTooLarge):
		return &errnoError{err, syscall.ENOBUFS}
	case errors.Is(err, ipc.ErrInvalid):
		return &errnoError{err, syscall.EINVAL}
	case errors.Is(err, context.DeadlineExceeded):
		return &errnoError{err, syscall.ETIMEDOUT}
	}
	return err
}
