// Package tentative marks the contexts of loans that cost their caller nothing if
// they fail. A publisher does not count those as refused.
package tentative

import "context"

type key struct{}

// With returns a marked context, for a caller that will ask again if its loan fails.
func With(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, true) }

// Is reports whether a context is marked.
func Is(ctx context.Context) bool { return ctx.Value(key{}) != nil }

var (
	// Now is a marked context that has ended already, so a loan with it does not wait.
	Now = With(ended())
	// Spare is like Now, for a loan that may never be needed. A publisher recognizes this very
	// value, and evicts nothing to make room for it.
	Spare = With(ended())
)

func ended() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), 0)
	cancel()
	return ctx
}
