// Package prefetch asks the processor for cache lines that are about to be
// written. A line that another core has read takes a round trip to own, and an
// atomic instruction waits for every such store before it.
package prefetch

import "unsafe"

// Line asks for the line at p. It never faults, whatever the address.
func Line(p unsafe.Pointer) { forWrite(p) }
