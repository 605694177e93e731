package main

// #include <stdlib.h>
import "C"

import (
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/gate"
)

// sampleStrings is a sample's two texts, and their copies as C strings, which are freed once
// nothing refers to it. Samples in a row mostly have the same texts, and share one.
type sampleStrings struct {
	key, detail   string // the detail is the encoding, or a tensor's clock
	cKey, cDetail *C.char
}

func newSampleStrings(key, detail string) *sampleStrings {
	both := unsafe.Pointer(C.CString(key + "\x00" + detail))
	s := &sampleStrings{key: key, detail: detail, cKey: (*C.char)(both), cDetail: (*C.char)(unsafe.Add(both, len(key)+1))}
	runtime.AddCleanup(s, func(both unsafe.Pointer) { C.free(both) }, both)
	return s
}

const (
	maxCachedBytes     = 32 << 20 // about what a stringCache keeps before it starts afresh
	cacheEntryOverhead = 200
)

// stringCache keeps the sampleStrings of one receiver, so that receiving does not allocate.
type stringCache struct {
	last atomic.Pointer[sampleStrings]

	gate        gate.Gate
	byKey       map[string]*sampleStrings // with the detail that the key had last
	cachedBytes int
}

// stringsOf returns the C strings for a key and its detail.
func (c *stringCache) stringsOf(key, detail string) *sampleStrings {
	if s := c.last.Load(); s != nil && s.key == key && s.detail == detail {
		return s
	}
	c.gate.Enter()
	defer c.gate.Leave()
	s := c.byKey[key]
	if s == nil || s.detail != detail {
		c.cachedBytes += 2*(len(key)+len(detail)) + cacheEntryOverhead
		if c.byKey == nil || c.cachedBytes > maxCachedBytes {
			c.byKey = map[string]*sampleStrings{}
			c.cachedBytes = 0
		}
		s = newSampleStrings(key, detail)
		c.byKey[key] = s
	}
	c.last.Store(s)
	return s
}
