package tensor

import (
	"errors"
	"fmt"

	"github.com/samepage-ipc/samepage/ipc"
)

var (
	// ErrPending means that the producer's stream has not finished a tensor yet.
	ErrPending = errors.New("tensor: still being written")
	// ErrAbandoned means that a stream will never finish a tensor, and the elements are not to be trusted.
	ErrAbandoned = errors.New("tensor: abandoned")
)

var errNoClock = invalidf("the publisher has no capture clock; set Clock in its PublisherConfig")

func invalidf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ipc.ErrInvalid, fmt.Errorf(format, args...))
}

// withKey names the key in an error of this package's own, as those of ipc do already. It returns nil
// for nil.
func withKey(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("tensor: key %q: %w", key, err)
}
