//go:build amd64 || arm64

package prefetch

import "unsafe"

//go:noescape
func forWrite(p unsafe.Pointer)

//go:noescape
func forRead(p unsafe.Pointer)

//go:noescape
func linesForWrite(p unsafe.Pointer, bytes int)

//go:noescape
func linesForRead(p unsafe.Pointer, bytes int)
