//go:build amd64 || arm64

package prefetch

import "unsafe"

//go:noescape
func forWrite(p unsafe.Pointer)

//go:noescape
func forRead(p unsafe.Pointer)

//go:noescape
func rowForWrite(p unsafe.Pointer, stride, n int)
