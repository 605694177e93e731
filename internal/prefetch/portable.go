//go:build !amd64 && !arm64

package prefetch

import "unsafe"

func forWrite(unsafe.Pointer) {}
func forRead(unsafe.Pointer)  {}

func rowForWrite(unsafe.Pointer, int, int) {}
