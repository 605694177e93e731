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

// publisher is either plain or of tensors.
type publisher struct {
	anyPublisher
	plain   *ipc.Publisher
	tensors *tensor.Publisher
	device  int
}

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
			PoolBytes: int(config.pool_bytes), Slots: int(config.slots), SlotBytes: int(config.slot_bytes),
			Encoding: C.GoString(config.encoding), History: int(config.history), Destination: narrow[ipc.Locality](config.destination),
			Timestamps: bool(config.timestamps), Exclusive: bool(config.exclusive), RequireGroup: C.GoString(config.require_group),
		})
		if err == nil {
			out.id = publishers.open(&publisher{anyPublisher: p, plain: p})
		}
		return err
	})
}

//export goWaitSubscribers
func goWaitSubscribers(id handle, count C.int, timeout C.int64_t) C.int {
	ctx := within(timeout, nil)
	defer finish(ctx)
	return publishers.with(id, func(p *publisher) error { return p.WaitSubscribers(ctx, int(count)) })
}

//export goBorrow
func goBorrow(id handle, size C.size_t, timeout C.int64_t, retrying C.bool, out *C.sp_loan) C.int {
	*out = C.sp_loan{}
	p, err := plainPublisher(id)
	if err != nil {
		return failure(err)
	}
	ctx := within(timeout, nil)
	l, err := p.plain.Loan(forLoan(ctx, retrying), int(size))
	finish(ctx)
	if err != nil {
		return failure(err)
	}
	lend(loans.reserve(id), p, l, out)
	return C.SP_OK
}

//export goPublish
func goPublish(from *C.sp_loan, options *C.sp_options, timeout C.int64_t, reached *C.int, again C.bool) C.int {
	e, size := loans.claim(from.id), from.size
	if *from = (C.sp_loan{}); e == nil {
		return outcome(0, loans.stale(), reached)
	}
	p, err := e.value.sampleOf(size)
	if err != nil {
		loans.free(e)
		return outcome(0, err, reached)
	}
	n, err := p.publish(e.value.plain, options, timeout)
	if err == nil && again {
		if next, short := p.plain.Loan(tentative.Spare, int(e.value.lent)); short == nil {
			lend(e, p, next, from)
			return outcome(n, nil, reached)
		}
	}
	loans.free(e)
	return outcome(n, err, reached)
}

func (p *publisher) publish(l ipc.Loan, options *C.sp_options, timeout C.int64_t) (reached int, err error) {
	ctx := within(timeout, options)
	if options == nil {
		reached, err = p.plain.Publish(ctx, l)
	} else {
		reached, err = p.plain.Publish(ctx, l, new(optionRoom).fill(options)...)
	}
	finish(ctx)
	return reached, err
}

//export goPut
func goPut(id handle, data unsafe.Pointer, size C.size_t, options *C.sp_options, timeout C.int64_t, reached *C.int) C.int {
	return send(options, timeout, reached, func(ctx context.Context) (int, error) {
		p, err := plainPublisher(id)
		if err != nil {
			return 0, err
		}
		payload, err := bytesAt(data, size)
		if err != nil {
			return 0, err
		}
		return p.plain.Put(ctx, payload, new(optionRoom).fill(options)...)
	})
}

//export goFlush
func goFlush(id handle, timeout C.int64_t) C.int {
	p, err := plainPublisher(id)
	if err != nil {
		return failure(err)
	}
	ctx := within(timeout, nil)
	defer finish(ctx)
	return status(p.plain.Flush(ctx))
}

//export goPublisherStats
func goPublisherStats(id handle, out *C.sp_publisher_stats) C.int {
	return publishers.with(id, func(p *publisher) error {
		s := p.Stats()
		*out = C.sp_publisher_stats{
			published: C.uint64_t(s.Published), subscribers: C.uint64_t(s.Subscribers), bytes_in_use: C.uint64_t(s.BytesInUse),
			redelivered: C.uint64_t(s.Redelivered), dropped: C.uint64_t(s.Dropped),
		}
		return nil
	})
}

//export goPublisherClose
func goPublisherClose(id handle, end C.bool) C.int {
	if end {
		return publishers.closing(id, (*publisher).End)
	}
	return publishers.closing(id, (*publisher).Close)
}
