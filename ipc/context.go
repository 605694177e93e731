package ipc

import (
	"context"
	"fmt"
)

// noWait is the context with which each Try method calls its waiting counterpart. A call that
// is given it never waits, and reports only why it could not go on.
var noWait context.Context = &noWaitContext{context.Background()}

type noWaitContext struct{ context.Context }

// isTry reports whether a context is noWait. It is a type assertion, which costs a fast path one comparison.
func isTry(ctx context.Context) bool {
	_, ok := ctx.(*noWaitContext)
	return ok
}

// mayWait reports whether a call should wait for what it lacks.
func mayWait(ctx context.Context) bool { return !isTry(ctx) && ctx.Err() == nil }

// gaveUp adds to the error of a call that has stopped waiting why it did.
func gaveUp(ctx context.Context, err error) error {
	if isTry(ctx) {
		return err
	}
	return fmt.Errorf("%w: %w", err, ctx.Err())
}
