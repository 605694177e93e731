package input

import (
	"context"
	"fmt"
	"io"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/interrupt"
)

// MaxMessageBytes is the limit that the commands put on a message from a stream.
const MaxMessageBytes = 1 << 30

// ReadAll reads r to its end, unless ctx ends first. If r is longer than limit, it
// returns an error that calls r by name.
func ReadAll(ctx context.Context, r io.Reader, name string, limit int) ([]byte, error) {
	message, err := interrupt.Call(ctx, func() ([]byte, error) {
		return io.ReadAll(io.LimitReader(r, int64(limit)+1))
	})
	if err != nil {
		return nil, err
	}
	if len(message) > limit {
		return nil, fmt.Errorf("%s is longer than %d bytes, the limit for anything but a regular file", name, limit)
	}
	return message, nil
}
