package rpc

import (
	"context"
	"errors"
	"fmt"
)

var (
	// ErrNoServer means that no server took the call, so it has not run.
	ErrNoServer = errors.New("rpc: no server")
	// ErrServerDied means that the server died or closed after taking the call,
	// which may have run in part or in whole.
	ErrServerDied = errors.New("rpc: the server went away during the call")
	// ErrDeclined is for a handler to return if its server is [Server.Leaving] and it
	// has done nothing. The call then goes to another server. Otherwise it is an error like any other.
	ErrDeclined = errors.New("rpc: the call was declined")
)

// Error is a handler's error or panic, as its caller sees it.
type Error struct {
	Key      string
	Message  string // the error's text, or the panic's value
	Panicked bool
	expired  bool // the call's deadline had passed
}

func (e *Error) Error() string {
	if e.Panicked {
		return fmt.Sprintf("rpc: the handler of %q panicked: %s", e.Key, e.Message)
	}
	return fmt.Sprintf("rpc: the handler of %q failed: %s", e.Key, e.Message)
}

// Is matches [context.DeadlineExceeded] if the handler gave up because the
// call's own deadline had passed.
func (e *Error) Is(target error) bool { return e.expired && target == context.DeadlineExceeded }

func noServer(key string) error {
	return fmt.Errorf("%w: key %q: start one, or wait for one with WaitServer", ErrNoServer, key)
}

func serverDied(key string) error {
	return fmt.Errorf("%w: key %q: call again only if running it twice is safe", ErrServerDied, key)
}
