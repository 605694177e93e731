//go:build !amd64 && !arm64

package prefetch

import "unsafe"

func forWrite(unsafe.Pointer) {}
func forRead(unsafe.Pointer)  {}

func linesForWrite(unsafe.Pointer, int) {}
func linesForRead(unsafe.Pointer, int)  {}
