package main

// #include <stdlib.h>
// #include "private.h"
import "C"

import (
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/gate"
	"github.com/samepage-ipc/samepage/internal/prefetch"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

// sample is plain, a tensor or a request.
type sample struct {
	plain  ipc.Sample
	tensor tensor.Sample
	kept   func() // releases a request
	labels *labels
}

// labels is a sample's texts as C strings, which are freed once nothing refers
// to it. Samples in a row mostly have the same ones, and share them.
type labels struct {
	texts    [2]string // the key, then the encoding or a tensor's clock
	cStrings [2]*C.char
}

// maxLabelBytes is about what a labeller keeps before it starts afresh.
const maxLabelBytes = 32 << 20

// labeller makes each of a subscriber's labels once.
type labeller struct {
	lastLabels atomic.Pointer[labels]

	labelGate  gate.Gate
	byKey      map[string]*labels // with the detail that the key had last
	labelBytes int
}

func (s *labeller) label(key, detail string) *labels {
	if l := s.lastLabels.Load(); l != nil && l.texts[0] == key && l.texts[1] == detail {
		return l
	}
	s.labelGate.Enter()
	defer s.labelGate.Leave()
	l := s.byKey[key]
	if l == nil || l.texts[1] != detail {
		const overhead = 200
		if s.labelBytes += 2*(len(key)+len(detail)) + overhead; s.byKey == nil || s.labelBytes > maxLabelBytes {
			s.byKey, s.labelBytes = map[string]*labels{}, 0
		}
		l = newLabels(key, detail)
		s.byKey[key] = l
	}
	s.lastLabels.Store(l)
	return l
}

func newLabels(key, detail string) *labels {
	block := unsafe.Pointer(C.CString(key + "\x00" + detail))
	l := &labels{[2]string{key, detail}, [2]*C.char{(*C.char)(block), (*C.char)(unsafe.Add(block, len(key)+1))}}
	runtime.AddCleanup(l, func(block unsafe.Pointer) { C.free(block) }, block)
	return l
}

// describe gives a plain sample to C, in a slot that is reserved or claimed.
func (s *labeller) describe(got ipc.Sample, e *slot[sample], out *C.sp_sample) {
	payload := got.Payload()
	prefetch.ForRead(unsafe.Pointer(unsafe.SliceData(payload)))
	l := s.label(got.Key(), got.Encoding())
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
	e.value.plain, e.value.labels = got, l
	out.id = e.issue()
}

func (s *sample) release() {
	s.plain.Release()
	s.tensor.Release()
	if s.kept != nil {
		s.kept()
	}
	*s = sample{}
}

// vacate releases a sample, zeroes it, and returns its slot or nil if it is stale.
func vacate(from *C.sp_sample) *slot[sample] {
	e := samples.claim(from.id)
	if *from = (C.sp_sample{}); e != nil {
		e.value.release()
	}
	return e
}

//export goRelease
func goRelease(from *C.sp_sample) C.int {
	e := vacate(from)
	if e == nil {
		return failure(samples.stale())
	}
	samples.free(e)
	return C.SP_OK
}

//export goConclude
func goConclude(id handle, outcome C.int) C.int {
	return status(samples.visit(id, func(s *sample) error {
		if s.plain == (ipc.Sample{}) { // it is no job
			return nil
		}
		switch outcome {
		case C.SP_JOB_DONE:
			s.plain.Acknowledge()
		case C.SP_JOB_FORFEITED:
			s.plain.Retain().Forfeit()
		case C.SP_JOB_DECLINED:
			s.plain.Retain().Decline()
		default:
			return invalidf("%d is not an outcome of a job", outcome)
		}
		return nil
	}))
}

//export goForfeit
func goForfeit(from *C.sp_sample) C.int {
	e := samples.claim(from.id)
	if *from = (C.sp_sample{}); e == nil {
		return failure(samples.stale())
	}
	e.value.plain.Forfeit()
	e.value.release()
	samples.free(e)
	return C.SP_OK
}
