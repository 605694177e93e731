//go:build faults

package fault

import "sync/atomic"

// Enabled reports whether fault points are compiled in.
const Enabled = true

var handler atomic.Pointer[func(point string)]

// Handle has f called at every point, on the goroutine that reaches it and with
// whatever locks that holds.
func Handle(f func(point string)) { handler.Store(&f) }

// At marks a point.
func At(point string) {
	if f := handler.Load(); f != nil {
		(*f)(point)
	}
}
