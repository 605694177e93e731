package main

// #include <stdlib.h>
// #include "private.h"
import "C"

import (
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

// sample is either plain or a tensor.
type sample struct {
	plain  ipc.Sample
	tensor tensor.Sample
	labels *labels
}

// labels is a sample's texts as C strings, which are freed once nothing refers
// to it. Samples in a row mostly have the same ones, and share them.
type labels struct {
	texts    [2]string // the key, then the encoding or a tensor's clock
	cStrings [2]*C.char
}

type labeller struct{ lastLabels atomic.Pointer[labels] }

func (s *labeller) label(key, detail string) *labels {
	if l := s.lastLabels.Load(); l != nil && l.texts[0] == key && l.texts[1] == detail {
		return l
	}
	block := unsafe.Pointer(C.CString(key + "\x00" + detail))
	l := &labels{[2]string{key, detail}, [2]*C.char{(*C.char)(block), (*C.char)(unsafe.Add(block, len(key)+1))}}
	runtime.AddCleanup(l, func(block unsafe.Pointer) { C.free(block) }, block)
	s.lastLabels.Store(l)
	return l
}

func (s *labeller) describe(got ipc.Sample, near handle, out *C.sp_sample) {
	l, payload := s.label(got.Key(), got.Encoding()), got.Payload()
	out.data, out.size = addressOf(payload), C.size_t(len(payload))
	out.key, out.encoding = l.cStrings[0], l.cStrings[1]
	if attachment := got.Attachment(); attachment != nil {
		out.attachment, out.attachment_size = addressOf(attachment), C.size_t(len(attachment))
	}
	out.source, out.sequence, out.missed = C.uint64_t(got.Source()), C.uint64_t(got.Sequence()), C.uint64_t(got.Missed())
	if t := got.Time(); !t.IsZero() {
		out.time = C.int64_t(t.UnixNano())
	}
	out.priority, out.deleted, out.redelivered = C.int(got.Priority()), got.Kind() == ipc.KindDelete, C.bool(got.Redelivered())
	out.id = samples.add(near, sample{plain: got, labels: l})
}

//export goRelease
func goRelease(from *C.sp_sample) C.int {
	s, err := samples.take(from.id)
	*from = C.sp_sample{}
	s.plain.Release()
	s.tensor.Release()
	return status(err)
}
