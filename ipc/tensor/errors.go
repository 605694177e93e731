package tensor

import (
	"fmt"

	"github.com/samepage-ipc/samepage/ipc"
)

var errNoClock = invalidf("the publisher has no capture clock; set Clock in its PublisherConfig")

func invalidf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ipc.ErrInvalid, fmt.Errorf(format, args...))
}

// onKey names the key in an error of this package's own. Those of ipc do already.
func onKey(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("tensor: key %q: %w", key, err)
}
