// Package errs holds the sentinel errors that package ipc exports and
// documents, so that the packages beneath it can wrap them.
package errs

import "errors"

// See package ipc.
var (
	ErrInvalid       = errors.New("ipc: invalid argument")
	ErrTooLarge      = errors.New("ipc: too large")
	ErrLimit         = errors.New("ipc: limit reached")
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
