package mq

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// errnoError makes an error match psmq's errno too, without changing its text.
type errnoError struct {
	error
	errno syscall.Errno
}

func (e *errnoError) Unwrap() []error { return []error{e.error, e.errno} }

// failf formats an error that also matches an errno.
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

// topicTooLong returns the error for a topic whose key would exceed [keyexpr.MaxLen]. That is a
// bad key to package ipc, and a message that is too large to psmq.
func topicTooLong(topic string, keyBytes int) error {
	err := failf(syscall.ENOBUFS, "%w: the topic that starts %.32q takes %d bytes as a key, which may have %d",
		ipc.ErrTooLarge, topic, keyBytes, keyexpr.MaxLen)
	return errs.Also(err, ipc.ErrInvalidKey)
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
