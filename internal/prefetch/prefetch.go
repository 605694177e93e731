// Package prefetch asks the processor for cache lines before they are needed. A
// line that another core has used takes a round trip to get, and an atomic
// instruction waits for every such access before it.
package prefetch

import "unsafe"

// ForWrite asks to own the line at p. It never faults, whatever the address.
func ForWrite(p unsafe.Pointer) { forWrite(p) }

// Ahead asks to own the line so many bytes past the start of b, which lies in
// mapped memory.
func Ahead(b []byte, bytes int) { forWrite(unsafe.Add(unsafe.Pointer(unsafe.SliceData(b)), bytes)) }

// Row asks to own n lines, stride bytes apart, from the start of b. n is at least 1.
func Row(b []byte, stride, n int) { rowForWrite(unsafe.Pointer(unsafe.SliceData(b)), stride, n) }

// ForRead asks for a copy of the line at p.
func ForRead(p unsafe.Pointer) { forRead(p) }
