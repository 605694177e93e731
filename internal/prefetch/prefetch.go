// Package prefetch asks the processor for cache lines before they are needed. A
// line that another core has used takes a round trip to get, and these
// requests let many such trips overlap.
package prefetch

import "unsafe"

// ForWrite asks to own the line at p. It never faults, whatever the address.
func ForWrite(p unsafe.Pointer) { forWrite(p) }

// Lines asks to own the lines of so many bytes from p, which is at least 1.
func Lines(p unsafe.Pointer, bytes int) { linesForWrite(p, bytes) }

// Bytes asks to own the lines of b.
func Bytes(b []byte) {
	if len(b) > 0 {
		Lines(unsafe.Pointer(&b[0]), len(b))
	}
}

// ForRead asks for a copy of the line at p.
func ForRead(p unsafe.Pointer) { forRead(p) }

// ReadLines asks for copies of the lines of so many bytes from p, which is at least 1.
func ReadLines(p unsafe.Pointer, bytes int) { linesForRead(p, bytes) }

// Within is [ForRead] for an offset, unless that is past the end of b.
func Within(b []byte, offset uint64) {
	if offset < uint64(len(b)) {
		forRead(unsafe.Pointer(&b[offset]))
	}
}
