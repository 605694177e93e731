// Package errs holds the sentinel errors that package ipc exports and documents, so that the
// packages beneath it can wrap them, and the helpers that put an error under the right ones.
package errs

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
)

// See package ipc.
var (
	ErrInvalid       = errors.New("ipc: invalid argument")
	ErrInvalidKey    = Also(errors.New("ipc: invalid key"), ErrInvalid)
	ErrTooLarge      = errors.New("ipc: too large")
	ErrLimit         = errors.New("ipc: limit reached")
	ErrShortage      = fmt.Errorf("%w", ErrLimit)
	ErrClosed        = errors.New("ipc: closed")
	ErrDisconnected  = errors.New("ipc: disconnected")
	ErrStale         = errors.New("ipc: stale loan")
	ErrEmpty         = errors.New("ipc: no sample waiting")
	ErrFull          = errors.New("ipc: queue full")
	ErrExhausted     = errors.New("ipc: pool exhausted")
	ErrHeldLimit     = errors.New("ipc: holding limit reached")
	ErrPartial       = errors.New("ipc: partly delivered")
	ErrIndeterminate = errors.New("ipc: delivery unknown")
	ErrIncompatible  = errors.New("ipc: incompatible peer")
)

// ErrGone means that the kernel says a peer no longer exists. Users never see it.
var ErrGone = errors.New("ipc: peer is gone")

// Also returns an error with the text of err that matches both err and kind.
func Also(err, kind error) error { return &also{err, kind} }

type also struct {
	error
	kind error
}

func (e *also) Unwrap() []error { return []error{e.error, e.kind} }

// Wrapf says what could not be done, and marks a shortage as [ErrShortage]. It returns nil for nil.
func Wrapf(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	what := fmt.Sprintf(format, args...)
	if IsShortage(err) && !errors.Is(err, ErrShortage) {
		return fmt.Errorf("%w: %s: %w", ErrShortage, what, err)
	}
	return fmt.Errorf("%s: %w", what, err)
}

// IsShortage reports whether err is a shortage that may pass.
func IsShortage(err error) bool {
	return IsAny(err, ErrShortage, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.ENOSPC,
		syscall.EDQUOT, syscall.EFBIG, syscall.ENOLCK, syscall.ENOBUFS, syscall.EAGAIN)
}

// IsAny reports whether err matches one of the kinds.
func IsAny(err error, kinds ...error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}
