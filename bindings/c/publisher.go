package main

// #include "private.h"
import "C"

import (
	"context"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/tentative"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

// publisher is what an sp_publisher stands for. Exactly one of plain and tensors is set.
type publisher struct {
	anyPublisher
	plain   *ipc.Publisher
	tensors *tensor.Publisher
	device  int // the GPU of a pinned or device pool
}

// anyPublisher is what the two kinds of publisher have in common.
type anyPublisher interface {
	WaitSubscribers(context.Context, int) error
	Stats() ipc.PublisherStats
	End() error
	Close() error
}

var errTensorPublisher = invalidf("this is a publisher of tensors; use sp_tensor_borrow and sp_tensor_emit")

func plainPublisher(id handle) (*publisher, error) {
	p, err := publishers.get(id)
	if err == nil && p.plain == nil {
		err = errTensorPublisher
	}
	return p, err
}

//export goPublisherOpen
func goPublisherOpen(session handle, key *C.char, config *C.sp_publisher_config, out *C.sp_publisher) C.int {
	out.id = 0
	return sessions.with(session, func(s *ipc.Session) error {
		p, err := s.DeclarePublisher(C.GoString(key), ipc.PublisherConfig{
			PoolBytes:    int(config.pool_bytes),
			Slots:        int(config.slots),
			SlotBytes:    int(config.slot_bytes),
			Encoding:     C.GoString(config.encoding),
			History:      int(config.history),
			Destination:  saturate[ipc.Locality](config.destination),
			Timestamps:   bool(config.timestamps),
			Exclusive:    bool(config.exclusive),
			RequireGroup: C.GoString(config.require_group),
		})
		if err == nil {
			out.id = publishers.open(&publisher{anyPublisher: p, plain: p})
		}
		return err
	})
}

//export goWaitSubscribers
func goWaitSubscribers(id handle, count C.int, timeout C.int64_t) C.int {
	ctx := callContext(timeout, nil)
	defer releaseContext(ctx)
	return publishers.with(id, func(p *publisher) error { return p.WaitSubscribers(ctx, int(count)) })
}

//export goBorrow
func goBorrow(id handle, size C.size_t, timeout C.int64_t, retrying C.bool, out *C.sp_loan) C.int {
	*out = C.sp_loan{}
	p, err := plainPublisher(id)
	if err != nil {
		return errorStatus(err)
	}
	ctx := callContext(timeout, nil)
	l, err := p.plain.Loan(loanContext(ctx, retrying), int(size))
	releaseContext(ctx)
	if err != nil {
		return errorStatus(err)
	}
	giveLoan(loans.reserve(id), p, l, out)
	return C.SP_OK
}

// goPublish publishes a loan. With borrowNext it then borrows another of the same size into the same
// slot, if the pool has room to spare.
//
//export goPublish
func goPublish(from *C.sp_loan, options *C.sp_options, timeout C.int64_t, reached *C.int, borrowNext C.bool) C.int {
	e := loans.revoke(from.id)
	size := from.size
	*from = C.sp_loan{}
	if e == nil {
		return countAndStatus(0, loans.staleError(), reached)
	}
	p, err := e.value.prepareToPublish(size)
	if err != nil {
		loans.free(e)
		return countAndStatus(0, err, reached)
	}
	n, err := p.publish(e.value.plain, options, timeout)
	if err == nil && borrowNext {
		if next, err := p.plain.Loan(tentative.Spare, int(e.value.originalSize)); err == nil {
			giveLoan(e, p, next, from)
			return countAndStatus(n, nil, reached)
		}
	}
	loans.free(e)
	return countAndStatus(n, err, reached)
}

// publish publishes a plain loan. Without options it spares the clearing of an optionBuffer.
func (p *publisher) publish(l ipc.Loan, options *C.sp_options, timeout C.int64_t) (reached int, err error) {
	ctx := callContext(timeout, options)
	if options == nil {
		reached, err = p.plain.Publish(ctx, l)
	} else {
		reached, err = p.plain.Publish(ctx, l, new(optionBuffer).fill(options)...)
	}
	releaseContext(ctx)
	return reached, err
}

//export goPut
func goPut(id handle, data unsafe.Pointer, size C.size_t, options *C.sp_options, timeout C.int64_t, reached *C.int) C.int {
	return withPublishContext(options, timeout, reached, func(ctx context.Context) (int, error) {
		p, err := plainPublisher(id)
		if err != nil {
			return 0, err
		}
		payload, err := bytesAt(data, size)
		if err != nil {
			return 0, err
		}
		return p.plain.Put(ctx, payload, new(optionBuffer).fill(options)...)
	})
}

//export goFlush
func goFlush(id handle, timeout C.int64_t) C.int {
	p, err := plainPublisher(id)
	if err != nil {
		return errorStatus(err)
	}
	ctx := callContext(timeout, nil)
	defer releaseContext(ctx)
	return status(p.plain.Flush(ctx))
}

//export goPublisherStats
func goPublisherStats(id handle, out *C.sp_publisher_stats) C.int {
	return publishers.with(id, func(p *publisher) error {
		s := p.Stats()
		*out = C.sp_publisher_stats{
			published:    C.uint64_t(s.Published),
			subscribers:  C.uint64_t(s.Subscribers),
			bytes_in_use: C.uint64_t(s.BytesInUse),
			redelivered:  C.uint64_t(s.Redelivered),
			dropped:      C.uint64_t(s.Dropped),
		}
		return nil
	})
}

//export goPublisherClose
func goPublisherClose(id handle, end C.bool) C.int {
	if end {
		return publishers.closeWith(id, (*publisher).End)
	}
	return publishers.closeWith(id, (*publisher).Close)
}
