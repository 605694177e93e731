package main

// #include "private.h"
import "C"

import (
	"context"
	"unsafe"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

// publisher is either plain or of tensors.
type publisher struct {
	anyPublisher
	plain   *ipc.Publisher
	tensors *tensor.Publisher
}

type anyPublisher interface {
	WaitSubscribers(context.Context, int) error
	Stats() ipc.PublisherStats
	End() error
	Close() error
}

type loan struct {
	from   *publisher
	plain  ipc.Loan
	tensor tensor.Loan
}

func (l loan) discard() {
	l.plain.Discard()
	l.tensor.Discard()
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
			Encoding: C.GoString(config.encoding), History: int(config.history), Destination: locality(config.destination),
			Timestamps: bool(config.timestamps), Exclusive: bool(config.exclusive),
		})
		if err == nil {
			out.id = publishers.open(&publisher{anyPublisher: p, plain: p})
		}
		return err
	})
}

//export goWaitSubscribers
func goWaitSubscribers(id handle, count C.int, timeout C.int64_t) C.int {
	ctx := within(timeout, false)
	defer finish(ctx)
	return publishers.with(id, func(p *publisher) error { return p.WaitSubscribers(ctx, int(count)) })
}

//export goBorrow
func goBorrow(id handle, size C.size_t, timeout C.int64_t, out *C.sp_loan) C.int {
	*out = C.sp_loan{}
	p, err := plainPublisher(id)
	if err != nil {
		return failure(err)
	}
	ctx := within(timeout, false)
	l, err := p.plain.Loan(ctx, int(size))
	finish(ctx)
	if err != nil {
		return failure(err)
	}
	out.data, out.size, out.id = addressOf(l.Bytes()), size, loans.add(id, loan{from: p, plain: l})
	return C.SP_OK
}

func takeLoan(from *C.sp_loan) (loan, error) {
	id := from.id
	*from = C.sp_loan{}
	return loans.take(id)
}

//export goPublish
func goPublish(from *C.sp_loan, options *C.sp_options, timeout C.int64_t, reached *C.int) C.int {
	return send(options, timeout, reached, func(ctx context.Context) (int, error) {
		size := from.size
		l, err := takeLoan(from)
		if err != nil {
			return 0, err
		}
		if l.from.plain == nil {
			l.discard()
			return 0, errTensorPublisher
		}
		switch whole := C.size_t(len(l.plain.Bytes())); {
		case size > whole:
			l.discard()
			return 0, invalidf("a loan of %d bytes cannot grow to %d", whole, size)
		case size < whole:
			l.plain.Truncate(int(size))
		}
		if options == nil {
			return l.from.plain.Publish(ctx, l.plain)
		}
		return l.from.plain.Publish(ctx, l.plain, new(optionRoom).fill(options)...)
	})
}

//export goDiscard
func goDiscard(from *C.sp_loan) C.int {
	l, err := takeLoan(from)
	l.discard()
	return status(err)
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

//export goPublisherStats
func goPublisherStats(id handle, out *C.sp_publisher_stats) C.int {
	return publishers.with(id, func(p *publisher) error {
		s := p.Stats()
		*out = C.sp_publisher_stats{
			published: C.uint64_t(s.Published), subscribers: C.uint64_t(s.Subscribers), bytes_in_use: C.uint64_t(s.BytesInUse),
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
