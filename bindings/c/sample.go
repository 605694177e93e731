package main

// #include "private.h"
import "C"

import (
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/prefetch"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

// sample is what an sp_sample stands for: a plain sample, a tensor or a retained request.
type sample struct {
	plain          ipc.Sample
	tensor         tensor.Sample
	releaseRequest func()
	strings        *sampleStrings // keeps the C strings that the sp_sample points at
}

// giveSample gives a plain sample to C, in a slot that is reserved or revoked.
func (c *stringCache) giveSample(got ipc.Sample, e *slot[sample], out *C.sp_sample) {
	payload := got.Payload()
	prefetch.ForRead(unsafe.Pointer(unsafe.SliceData(payload)))
	texts := c.stringsOf(got.Key(), got.Encoding())
	out.data, out.size = addressOf(payload), C.size_t(len(payload))
	out.key, out.encoding = texts.cKey, texts.cDetail
	if attachment := got.Attachment(); attachment != nil {
		out.attachment, out.attachment_size = addressOf(attachment), C.size_t(len(attachment))
	}
	out.source = C.uint64_t(got.Source())
	out.sequence = C.uint64_t(got.Sequence())
	out.missed = C.uint64_t(got.Missed())
	if t := got.Time(); !t.IsZero() {
		out.time = C.int64_t(t.UnixNano())
	}
	out.priority = C.int(got.Priority())
	out.deleted = got.Kind() == ipc.KindDelete
	out.redelivered = C.bool(got.Redelivered())
	e.value.plain = got
	e.value.strings = texts
	out.id = e.issue()
}

func (s *sample) release() {
	s.plain.Release()
	s.tensor.Release()
	if s.releaseRequest != nil {
		s.releaseRequest()
	}
	*s = sample{}
}

// releaseKeepingSlot releases and zeroes a sample, and returns its slot, to issue again or free. It
// returns nil if the sample was stale.
func releaseKeepingSlot(from *C.sp_sample) *slot[sample] {
	e := samples.revoke(from.id)
	*from = C.sp_sample{}
	if e != nil {
		e.value.release()
	}
	return e
}

//export goRelease
func goRelease(from *C.sp_sample) C.int {
	e := releaseKeepingSlot(from)
	if e == nil {
		return errorStatus(samples.staleError())
	}
	samples.free(e)
	return C.SP_OK
}

// goConclude says what became of a job. It forfeits or declines a second handle, so that the caller's
// stays valid.
//
//export goConclude
func goConclude(id handle, outcome C.int) C.int {
	return status(samples.withLocked(id, func(s *sample) error {
		if s.plain == (ipc.Sample{}) { // a tensor or a request is not a job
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
	e := samples.revoke(from.id)
	*from = C.sp_sample{}
	if e == nil {
		return errorStatus(samples.staleError())
	}
	e.value.plain.Forfeit()
	e.value.release()
	samples.free(e)
	return C.SP_OK
}
