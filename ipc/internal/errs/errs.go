// Package errs holds the sentinel errors that package ipc exports and
// documents, so that the packages beneath it can wrap them.
package errs

import "errors"

// See package ipc.
var (
	Invalid       = errors.New("ipc: invalid argument")
	TooLarge      = errors.New("ipc: too large")
	Limit         = errors.New("ipc: limit reached")
	Closed        = errors.New("ipc: closed")
	Disconnected  = errors.New("ipc: disconnected")
	Stale         = errors.New("ipc: stale loan")
	Empty         = errors.New("ipc: no sample waiting")
	Full          = errors.New("ipc: queue full")
	Exhausted     = errors.New("ipc: pool exhausted")
	HeldLimit     = errors.New("ipc: holding limit reached")
	Partial       = errors.New("ipc: partly delivered")
	Indeterminate = errors.New("ipc: delivery unknown")
	Incompatible  = errors.New("ipc: incompatible peer")
)

// Gone means that the kernel says a peer no longer exists. Users never see it.
var Gone = errors.New("ipc: peer is gone")
