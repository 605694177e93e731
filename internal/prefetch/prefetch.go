// Package prefetch asks the processor for cache lines before they are needed. A
// line that another core has used takes a round trip to get, and an atomic
// instruction waits for every such access before it.
package prefetch

import "unsafe"

// ForWrite asks to own the line at p. It never faults, whatever the address.
func ForWrite(p unsafe.Pointer) { forWrite(p) }

// ForRead asks for a copy of the line at p.
func ForRead(p unsafe.Pointer) { forRead(p) }
