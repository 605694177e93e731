package main

// #include "private.h"
import "C"

import (
	"unsafe"

	"github.com/samepage-ipc/samepage/ipc"
)

// maxBatch bounds the space that a batch needs on the stack.
const maxBatch = C.SP_MAX_BATCH

//export goBorrowBatch
func goBorrowBatch(id handle, size C.size_t, timeout C.int64_t, first *C.sp_loan, count C.int, borrowed *C.int) C.int {
	out := unsafe.Slice(first, count)
	clear(out)
	p, err := plainPublisher(id)
	if err != nil {
		return countAndStatus(0, err, borrowed)
	}
	var batch [maxBatch]ipc.Loan
	ctx := callContext(timeout, nil)
	n, err := p.plain.LoanBatch(ctx, int(size), batch[:count])
	releaseContext(ctx)
	var slots [maxBatch]*slot[loan]
	loans.reserveAll(id, slots[:n])
	for i, l := range batch[:n] {
		giveLoan(slots[i], p, l, &out[i])
	}
	return countAndStatus(n, err, borrowed)
}

//export goPublishBatch
func goPublishBatch(first *C.sp_loan, count C.int, options *C.sp_options, timeout C.int64_t, published *C.int) C.int {
	var (
		slots [maxBatch]*slot[loan]
		batch [maxBatch]ipc.Loan
		p     *publisher
		err   error
	)
	from := unsafe.Slice(first, count)
	revoked := slots[:0]
	for i := range from {
		e := loans.revoke(from[i].id)
		if e == nil {
			err = loans.staleError()
			continue
		}
		revoked = append(revoked, e)
		if err == nil {
			p, err = e.value.prepareToPublish(from[i].size) // ipc refuses a mix of publishers
			batch[i] = e.value.plain
		}
	}
	clear(from)
	defer loans.freeAll(revoked)
	if err != nil {
		for _, e := range revoked {
			e.value.discard()
		}
		return countAndStatus(0, err, published)
	}
	ctx := callContext(timeout, options)
	n, err := p.plain.PublishBatch(ctx, batch[:count], new(optionBuffer).fill(options)...)
	releaseContext(ctx)
	return countAndStatus(n, err, published)
}

//export goReleaseBatch
func goReleaseBatch(first *C.sp_sample, count C.int) C.int {
	var (
		slots [maxBatch]*slot[sample]
		batch [maxBatch]ipc.Sample
		err   error
	)
	from := unsafe.Slice(first, count)
	revoked := slots[:0]
	for i := range from {
		if e := samples.revoke(from[i].id); e != nil {
			batch[len(revoked)] = e.value.plain // to be released with the others, at less cost
			e.value.plain = ipc.Sample{}
			e.value.release()
			revoked = append(revoked, e)
		} else if from[i].id != 0 {
			err = samples.staleError()
		}
	}
	clear(from)
	ipc.ReleaseAll(batch[:len(revoked)])
	samples.freeAll(revoked)
	return status(err)
}

//export goRecvBatch
func goRecvBatch(id handle, timeout C.int64_t, first *C.sp_sample, count C.int, received *C.int) C.int {
	*received = 0
	if code := goReleaseBatch(first, count); code != C.SP_OK {
		return code
	}
	s, err := plainSubscriber(id)
	if err != nil {
		return errorStatus(err)
	}
	var batch [maxBatch]ipc.Sample
	n, err := s.receiveBatch(timeout, batch[:count])
	if err != nil {
		return receiveStatus(err, &s.ready)
	}
	var slots [maxBatch]*slot[sample]
	samples.reserveAll(id, slots[:n])
	out := unsafe.Slice(first, n)
	for i := range out {
		s.giveSample(batch[i], slots[i], &out[i])
	}
	return countAndStatus(n, nil, received)
}

func (s *subscriber) receiveBatch(timeout C.int64_t, into []ipc.Sample) (int, error) {
	if timeout == 0 {
		return s.plain.TryRecvBatch(into)
	}
	ctx := callContext(timeout, nil)
	defer releaseContext(ctx)
	return s.plain.RecvBatch(ctx, into)
}
