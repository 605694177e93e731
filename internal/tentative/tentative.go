// Package tentative marks the contexts of loans that cost their caller nothing if
// they fail. A publisher does not count those as refused.
package tentative

import "context"

type key struct{}

// With marks a context whose caller asks again if the loan fails.
func With(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, true) }

// Is reports whether a context is marked.
func Is(ctx context.Context) bool { return ctx.Value(key{}) != nil }

var (
	// Now is marked, and has ended already, so a loan does not wait.
	Now = With(ended())
	// Spare is Now for a loan that may never be needed, and so evicts nothing.
	Spare = With(ended())
)

func ended() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), 0)
	cancel()
	return ctx
}
