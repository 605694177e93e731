package main

// #include "private.h"
import "C"

import (
	"context"
	"slices"
	"unsafe"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

var (
	errPlainPublisher  = invalidf("this is not a publisher of tensors; use sp_borrow and sp_publish")
	errPlainSubscriber = invalidf("this is not a subscriber to tensors; use sp_recv")

	tensorEncoding = C.CString(tensor.Encoding)
)

func dtypeOf(d C.sp_dtype) tensor.DType {
	return tensor.DType{Code: uint8(d.code), Bits: uint8(d.bits), Lanes: uint16(d.lanes)}
}

// axesAt views the caller's shape or strides as a slice.
func axesAt(first *C.int64_t, rank C.int) ([]int64, error) {
	if rank < 0 || rank > tensor.MaxRank {
		return nil, invalidf("a rank of %d is not between 0 and %d", rank, tensor.MaxRank)
	}
	return unsafe.Slice((*int64)(unsafe.Pointer(first)), rank), nil
}

// setLayout describes a layout to C, with every stride spelled out.
func setLayout(l tensor.Layout, out *C.sp_layout) {
	*out = C.sp_layout{
		dtype: C.sp_dtype{code: C.uint8_t(l.DType.Code), bits: C.uint8_t(l.DType.Bits), lanes: C.uint16_t(l.DType.Lanes)},
		rank:  C.int(len(l.Shape)),
	}
	for axis, extent := range l.Shape {
		out.shape[axis], out.strides[axis] = C.int64_t(extent), C.int64_t(l.Stride(axis))
	}
}

//export goTensorPublisherOpen
func goTensorPublisherOpen(session handle, key *C.char, config *C.sp_tensor_publisher_config, out *C.sp_publisher) C.int {
	out.id = 0
	return sessions.with(session, func(s *ipc.Session) error {
		cfg := tensor.PublisherConfig{
			SlotBytes:   int(config.slot_bytes),
			Slots:       int(config.slots),
			DType:       dtypeOf(config.dtype),
			Clock:       C.GoString(config.clock),
			ClockHealth: bool(config.clock_health),
			Memory:      saturate[tensor.Memory](config.memory),
			Device:      int(config.device),
		}
		if config.max_shape != nil {
			shape, err := axesAt(config.max_shape, config.rank)
			if err != nil {
				return err
			}
			cfg.MaxShape = slices.Clone(shape)
		}
		p, err := tensor.DeclarePublisher(s, C.GoString(key), cfg)
		if err == nil {
			out.id = publishers.open(&publisher{anyPublisher: p, tensors: p, device: cfg.Device})
		}
		return err
	})
}

//export goTensorBorrow
func goTensorBorrow(id handle, layout *C.sp_layout, timeout C.int64_t, retrying C.bool, out *C.sp_loan) C.int {
	*out = C.sp_loan{}
	return publishers.with(id, func(p *publisher) (err error) {
		if p.tensors == nil {
			return errPlainPublisher
		}
		wanted := tensor.Layout{DType: dtypeOf(layout.dtype)}
		wanted.Shape, err = axesAt(&layout.shape[0], layout.rank)
		if err != nil {
			return err
		}
		strides, _ := axesAt(&layout.strides[0], layout.rank)
		if slices.ContainsFunc(strides, func(stride int64) bool { return stride != 0 }) {
			wanted.Strides = strides
		}
		ctx := callContext(timeout, nil)
		defer releaseContext(ctx)
		l, err := p.tensors.WaitLoan(loanContext(ctx, retrying), wanted)
		if err != nil {
			return err
		}
		t := l.Tensor()
		setLayout(t.Layout, layout)
		out.data, out.size = elementsOf(&t)
		out.id = loans.add(id, loan{owner: p, tensor: l})
		return nil
	})
}

//export goTensorEmit
func goTensorEmit(from *C.sp_loan, md *C.sp_tensor_metadata, options *C.sp_options, timeout C.int64_t, reached *C.int) C.int {
	return withPublishContext(options, timeout, reached, func(ctx context.Context) (int, error) {
		l, _, err := takeLoan(from)
		if err != nil {
			return 0, err
		}
		p, ok := l.owner.(*publisher)
		if !ok || p.tensors == nil {
			return 0, l.discardMisused()
		}
		return p.tensors.Emit(ctx, l.tensor, tensor.EmitOptions{
			Capture: tensor.Time{Clock: C.GoString(md.clock), Nanos: int64(md.capture_time)},
			FrameID: uint64(md.frame_id),
			TraceID: *(*[16]byte)(unsafe.Pointer(&md.trace_id)),
			Flags:   tensor.Flags(md.flags),
		})
	})
}

//export goTensorSubscriberOpen
func goTensorSubscriberOpen(session handle, key *C.char, config *C.sp_subscriber_config, out *C.sp_subscriber) C.int {
	out.id = 0
	return sessions.with(session, func(s *ipc.Session) error {
		q, err := queueOf(config.queue)
		if err != nil {
			return err
		}
		sub, err := tensor.DeclareSubscriber(s, C.GoString(key), tensor.SubscriberConfig{
			Queue:      q,
			MaxHeld:    int(config.max_held),
			Publishers: int(config.publishers),
		})
		if err == nil {
			out.id = subscribers.open(&subscriber{anySubscriber: sub, tensors: sub})
		}
		return err
	})
}

//export goTensorRecv
func goTensorRecv(id handle, timeout C.int64_t, out *C.sp_sample, about *C.sp_tensor) C.int {
	*out, *about = C.sp_sample{}, C.sp_tensor{}
	s, err := subscribers.get(id)
	if err != nil {
		return errorStatus(err)
	}
	if s.tensors == nil {
		return errorStatus(errPlainSubscriber)
	}
	var got tensor.Sample
	if timeout == 0 {
		got, err = s.tensors.TryRecv()
	} else {
		ctx := callContext(timeout, nil)
		got, err = s.tensors.Recv(ctx)
		releaseContext(ctx)
	}
	if err != nil {
		return receiveStatus(err, &s.ready)
	}
	s.giveTensor(id, got, out, about)
	return C.SP_OK
}

// giveTensor gives a tensor to C, in the shard of its subscriber's handle. It leaves out the
// address of elements that a stream may still be writing.
func (s *subscriber) giveTensor(id handle, got tensor.Sample, out *C.sp_sample, about *C.sp_tensor) {
	md := got.Metadata()
	texts := s.stringsOf(got.Key(), md.Capture.Clock)
	setLayout(got.Layout(), &about.layout)
	about.memory, about.device = C.int(md.Memory), C.int(got.Device())
	about.metadata = C.sp_tensor_metadata{
		capture_time: C.int64_t(md.Capture.Nanos),
		frame_id:     C.uint64_t(md.FrameID),
		trace_id:     *(*[16]C.uint8_t)(unsafe.Pointer(&md.TraceID)),
		flags:        C.uint32_t(md.Flags),
	}
	if md.Capture.Clock != "" {
		about.metadata.clock = texts.cDetail
	}
	*out = C.sp_sample{
		key:      texts.cKey,
		encoding: tensorEncoding,
		source:   C.uint64_t(got.Source()),
		sequence: C.uint64_t(md.Sequence),
		missed:   C.uint64_t(got.Missed()),
		time:     C.int64_t(md.Published.UnixNano()),
	}
	if md.Memory == tensor.Host {
		setTensorData(got, out)
	}
	out.id = samples.add(id, sample{tensor: got, strings: texts})
}
