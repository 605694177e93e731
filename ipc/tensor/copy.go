package tensor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/samepage-ipc/samepage/ipc/internal/argument"
	"github.com/samepage-ipc/samepage/ipc/tensor/internal/fence"
	"github.com/samepage-ipc/samepage/ipc/tensor/internal/gpu"
)

// EmitCopy takes a loan, copies a contiguous tensor into it and emits it. Like
// [Publisher.Loan] it does not wait for a slot.
//
// A source in host or pinned memory needs stream 0, and is the caller's again on
// return. One in device or managed memory needs the stream that produces it, and may
// be reused or freed in order on that stream. The pool decides the rest:
//
//	pool    sources                              the host waits for the stream
//	Host    any                                  yes, whatever the context says
//	Pinned  any, but no other device's memory    no
//	Device  the same device's memory             no
func (p *Publisher) EmitCopy(ctx context.Context, src Tensor, producer Stream, opts EmitOptions) (reached int, err error) {
	// Everything is checked before the loan, which might cost a Ring its unread tensor.
	if ctx == nil {
		return 0, argument.ErrNilContext
	}
	if err := p.checkEmit(&opts); err != nil {
		return 0, err
	}
	ps := p.state
	device, err := ps.checkSource(&src, producer)
	if err != nil {
		return 0, withKey(ps.key, err)
	}
	l, err := p.Loan(src.Layout)
	if err != nil {
		return 0, err
	}
	if err := l.state.fill(&src, device, producer); err != nil {
		l.Discard()
		return 0, withKey(ps.key, err)
	}
	return ps.emit(ctx, l, &opts)
}

// CopyFrom is the copy of [Publisher.EmitCopy], and any Commit that it needs, for a
// loan that the caller has taken. The loan must be contiguous and have the source's
// type and shape. After an error it is still the caller's.
func (l Loan) CopyFrom(src Tensor, producer Stream) error {
	if l.stale() {
		return l.staleError()
	}
	s := l.state
	device, err := s.publisher.checkSource(&src, producer)
	switch {
	case err != nil:
	case s.committed():
		err = errCommitted
	case src.DType != s.layout.DType || !slices.Equal(src.Shape, s.layout.Shape) || !s.layout.Contiguous():
		err = src.invalidf("it cannot be copied to a loan of %v", s.layout.String())
	default:
		err = s.fill(&src, device, producer)
	}
	return withKey(s.publisher.key, err)
}

// checkSource checks a tensor that is to be copied into the pool. It returns the device that would
// copy it, or nil for the host.
func (ps *publisherState) checkSource(src *Tensor, producer Stream) (gpu.Device, error) {
	switch {
	case !src.Memory.hostVisible():
		return ps.checkGPUSource(src, producer)
	case ps.config.Memory == Device:
		return nil, unsupportedSourceError(src.Memory)
	case producer != 0:
		return nil, Host.checkStream(producer)
	}
	_, err := src.packedBytes()
	return nil, err
}

func unsupportedSourceError(from Memory) error {
	return invalidf("%w: a pool in device memory copies only from that device, not from %v memory; fill a Loan, or use a Pinned pool",
		errors.ErrUnsupported, from)
}

// checkGPUSource checks a source in device or managed memory, and returns the device that copies it.
func (ps *publisherState) checkGPUSource(src *Tensor, producer Stream) (gpu.Device, error) {
	if src.Memory == Managed && ps.config.Memory == Device {
		return nil, unsupportedSourceError(src.Memory)
	}
	if src.Memory > Managed {
		return nil, src.Memory.checkStream(producer)
	}
	return withDriver(src.Memory, func(driver gpu.Driver) (gpu.Device, error) {
		allocation, err := locate(driver, src, producer)
		if err != nil {
			return nil, err
		}
		device, err := ps.copyingDevice(driver, allocation, producer)
		if err != nil {
			return nil, err
		}
		return device, device.Check(uintptr(producer))
	})
}

// copyingDevice chooses the device that copies a source: the pool's, or else the one that has the
// source, or else that of the producer's stream.
func (ps *publisherState) copyingDevice(driver gpu.Driver, source gpu.Allocation, producer Stream) (gpu.Device, error) {
	onOneDevice := source.Size > 0 && !source.Managed
	switch {
	case ps.gpu == nil && onOneDevice:
		return driver.Device(source.Ordinal)
	case ps.gpu == nil:
		return driver.DeviceOf(uintptr(producer), source.Ordinal)
	case onOneDevice && source.Ordinal != ps.gpu.device.Ordinal():
		return nil, invalidf("the source is on device %d, and the pool is for device %d", source.Ordinal, ps.gpu.device.Ordinal())
	}
	return ps.gpu.device, nil
}

// locate returns the allocation that holds all of a source, unless that is empty.
// A copy from a bad address would cost the process its CUDA context.
func locate(driver gpu.Driver, src *Tensor, producer Stream) (gpu.Allocation, error) {
	span, err := src.span()
	if err := errors.Join(err, src.Memory.checkStream(producer)); err != nil || span == 0 {
		return gpu.Allocation{}, err
	}
	if !src.Contiguous() {
		return gpu.Allocation{}, src.invalidf("it is not contiguous in row-major order; fill a Loan with these strides instead")
	}
	allocation, err := driver.Locate(src.DevicePtr)
	available := allocation.Size - int(src.DevicePtr-allocation.Start)
	switch {
	case err != nil:
	case allocation.Size == 0 || allocation.Managed != (src.Memory == Managed):
		err = invalidf("the source's DevicePtr %#x is not in %v memory", src.DevicePtr, src.Memory)
	case span > available:
		err = src.invalidf("it spans %d bytes, and its allocation ends after %d", span, available)
	}
	return allocation, err
}

// fill copies a checked source into the loan, on the host if device is nil. A copy by a stream is
// committed if the pool has fences, and is otherwise waited for.
func (s *loanState) fill(src *Tensor, device gpu.Device, producer Stream) error {
	if device == nil {
		copy(s.slot.Bytes(), src.Data)
		return nil
	}
	pool := s.publisher.gpu
	to := addressOf(s.slot.Bytes())
	if pool != nil {
		to = pool.address(&s.location)
	}
	if s.span > 0 {
		if err := device.Copy(uintptr(producer), to, src.DevicePtr, s.span); err != nil {
			return err
		}
	}
	if pool != nil {
		return pool.commit(s.slot, &s.location, producer, s.publisher.data.Source())
	}
	err := device.Synchronize(uintptr(producer))
	inputs.forCommit(newDeviceStream(device, producer), s.publisher.data.Source(), func(input fence.Fence) {
		if err == nil && input.State() == fence.Abandoned {
			err = fmt.Errorf("%w: the source's stream had waited for a tensor that was never written", ErrAbandoned)
		}
	})
	return err
}
