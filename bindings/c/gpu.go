package main

// #include "private.h"
import "C"

import (
	"unsafe"

	"github.com/samepage-ipc/samepage/ipc/tensor"
	"github.com/samepage-ipc/samepage/ipc/tensor/cuda"
)

var errNoTensor = invalidf("this loan or sample is not a tensor")

// elementsOf returns a tensor's address, be it the host's or a device's, and its span.
func elementsOf(t *tensor.Tensor) (unsafe.Pointer, C.size_t) {
	if t.Memory != tensor.Device {
		return addressOf(t.Data), C.size_t(len(t.Data))
	}
	span, _ := t.Span() // the layout of a loan or a sample is valid
	return C.pointer_to(C.uintptr_t(t.DevicePtr)), C.size_t(span)
}

// withTensorLoan calls f on a tensor's loan, which no other thread can use up meanwhile.
func withTensorLoan(id handle, f func(*publisher, tensor.Loan) error) error {
	return loans.withLocked(id, func(l *loan) error {
		if p, _ := l.owner.(*publisher); p != nil && p.tensors != nil {
			return f(p, l.tensor)
		}
		return errNoTensor
	})
}

//export goTensorCommit
func goTensorCommit(from *C.sp_loan, stream C.uintptr_t) C.int {
	return status(withTensorLoan(from.id, func(_ *publisher, l tensor.Loan) error { return l.Commit(tensor.Stream(stream)) }))
}

// sourceTensor describes the source of a copy, which has the type and shape of its destination.
func sourceTensor(source *C.sp_tensor_source, into *tensor.Tensor) (src tensor.Tensor) {
	src.DType, src.Shape = into.DType, into.Shape
	src.Memory = saturate[tensor.Memory](source.memory)
	if src.Memory == tensor.Host || src.Memory == tensor.Pinned {
		src.Data = unsafe.Slice((*byte)(source.data), src.Len()*src.DType.Size())
	} else {
		src.DevicePtr = uintptr(source.data)
	}
	return src
}

//export goTensorCopy
func goTensorCopy(to *C.sp_loan, from *C.sp_tensor_source) C.int {
	source := *from // which the caller may reuse before its done runs
	stream := tensor.Stream(source.stream)
	pendingOn := -1 // the GPU that has yet to make the copy, if any
	err := withTensorLoan(to.id, func(p *publisher, l tensor.Loan) error {
		into := l.Tensor()
		if into.Memory != tensor.Host && stream != 0 {
			pendingOn = p.device
		}
		return l.CopyFrom(sourceTensor(from, &into), stream)
	})
	if err != nil || source.done == nil {
		return status(err)
	}
	if pendingOn < 0 {
		C.run_done(source)
		return C.SP_OK
	}
	gpu, err := cuda.Open(pendingOn)
	if err == nil {
		gpu.After(stream, func(error) { C.run_done(source) })
	}
	return status(err)
}

// withTensorSample is withTensorLoan for a sample.
func withTensorSample(id handle, f func(tensor.Sample) error) error {
	return samples.withLocked(id, func(s *sample) error {
		if s.tensor == (tensor.Sample{}) {
			return errNoTensor
		}
		return f(s.tensor)
	})
}

// setTensorData gives C the address of a tensor's elements, once they are safe to read.
func setTensorData(s tensor.Sample, out *C.sp_sample) {
	t := s.Tensor()
	out.data, out.size = elementsOf(&t)
}

//export goTensorWait
func goTensorWait(out *C.sp_sample, stream C.uintptr_t) C.int {
	return status(withTensorSample(out.id, func(s tensor.Sample) error {
		err := s.Wait(tensor.Stream(stream))
		if err == nil {
			setTensorData(s, out)
		}
		return err
	}))
}

//export goTensorSync
func goTensorSync(out *C.sp_sample, timeout C.int64_t) C.int {
	var pending tensor.Sample
	err := withTensorSample(out.id, func(s tensor.Sample) error {
		pending = s
		return nil
	})
	if err != nil {
		return errorStatus(err)
	}
	ctx := callContext(timeout, nil)
	defer releaseContext(ctx)
	// Sync is safe after a release, so it runs without the lock, and holds none up.
	if err := pending.Sync(ctx); err != nil {
		return errorStatus(err)
	}
	return status(withTensorSample(out.id, func(s tensor.Sample) error {
		setTensorData(s, out)
		return nil
	}))
}
