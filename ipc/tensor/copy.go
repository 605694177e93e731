package tensor

import (
	"context"
	"errors"
	"fmt"
	"slices"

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
	// Checked before the loan, which might cost a Ring its unread tensor.
	if err := p.accept(&opts); err != nil {
		return 0, err
	}
	c := p.channel
	device, err := c.admitSource(&src, producer)
	if err != nil {
		return 0, onKey(c.key, err)
	}
	l, err := p.Loan(src.Layout)
	if err != nil {
		return 0, err
	}
	if err := l.state.fill(&src, device, producer); err != nil {
		l.Discard()
		return 0, onKey(c.key, err)
	}
	return c.emit(ctx, l, &opts)
}

// CopyFrom is the copy of [Publisher.EmitCopy], and any Commit that it needs, for a
// loan that the caller has taken. The loan must be contiguous and have the source's
// type and shape. After an error it is still the caller's.
func (l Loan) CopyFrom(src Tensor, producer Stream) error {
	if l.stale() {
		return l.staleError()
	}
	s := l.state
	device, err := s.channel.admitSource(&src, producer)
	switch {
	case err != nil:
	case s.place.generation != 0:
		err = errCommitted
	case src.DType != s.layout.DType || !slices.Equal(src.Shape, s.layout.Shape) || !s.layout.Contiguous():
		err = src.refuse("it cannot be copied to a loan of %v", s.layout.String())
	default:
		err = s.fill(&src, device, producer)
	}
	return onKey(s.channel.key, err)
}

// admitSource returns the device that would copy a tensor, or nil for the host.
func (c *channel) admitSource(src *Tensor, producer Stream) (gpu.Device, error) {
	switch {
	case !src.Memory.mapped():
		return c.gpuSource(src, producer)
	case c.config.Memory == Device:
		return nil, noRoute(src.Memory)
	case producer != 0:
		return nil, Host.admits(producer)
	}
	_, err := src.packedBytes()
	return nil, err
}

func noRoute(from Memory) error {
	return invalidf("%w: a pool in device memory copies only from that device, not from %v memory; fill a Loan, or use a Pinned pool",
		errors.ErrUnsupported, from)
}

// gpuSource checks a source in device or managed memory, and returns the device that copies it.
func (c *channel) gpuSource(src *Tensor, producer Stream) (gpu.Device, error) {
	if src.Memory == Managed && c.config.Memory == Device {
		return nil, noRoute(src.Memory)
	}
	if src.Memory > Managed {
		return nil, src.Memory.admits(producer)
	}
	return onGPU(src.Memory, func(driver gpu.Driver) (device gpu.Device, err error) {
		at, err := locate(driver, src, producer)
		switch {
		case err != nil:
		case c.gpu != nil:
			if device = c.gpu.device; at.Size > 0 && !at.Managed && at.Ordinal != device.Ordinal() {
				err = invalidf("the source is on device %d, and the pool is for device %d", at.Ordinal, device.Ordinal())
			}
		case at.Size > 0 && !at.Managed:
			device, err = driver.Device(at.Ordinal)
		default:
			device, err = driver.DeviceOf(uintptr(producer), at.Ordinal)
		}
		if err == nil {
			err = device.Check(uintptr(producer))
		}
		return device, err
	})
}

// locate returns the allocation that holds all of a source, unless that is empty.
// A copy from a bad address would cost the process its CUDA context.
func locate(driver gpu.Driver, src *Tensor, producer Stream) (at gpu.Allocation, err error) {
	span, err := src.span()
	if err = errors.Join(err, src.Memory.admits(producer)); err != nil || span == 0 {
		return at, err
	}
	if !src.Contiguous() {
		return at, src.refuse("it is not contiguous in row-major order; fill a Loan with these strides instead")
	}
	switch at, err = driver.Locate(src.DevicePtr); {
	case err != nil:
	case at.Size == 0 || at.Managed != (src.Memory == Managed):
		err = invalidf("the source's DevicePtr %#x is not in %v memory", src.DevicePtr, src.Memory)
	case span > at.Size-int(src.DevicePtr-at.Start):
		err = src.refuse("it spans %d bytes, and its allocation ends after %d", span, at.Size-int(src.DevicePtr-at.Start))
	}
	return at, err
}

func (s *loanState) fill(src *Tensor, device gpu.Device, producer Stream) error {
	if device == nil {
		copy(s.slot.Bytes(), src.Data)
		return nil
	}
	pool, to := s.channel.gpu, addressOf(s.slot.Bytes())
	if pool != nil {
		to = pool.address(&s.place)
	}
	if s.span > 0 {
		if err := device.Copy(uintptr(producer), to, src.DevicePtr, s.span); err != nil {
			return err
		}
	}
	if pool != nil {
		return pool.commit(s.slot, &s.place, producer, s.channel.data.Source())
	}
	err := device.Synchronize(uintptr(producer))
	inputs.committing(readerOf(device, producer), s.channel.data.Source(), func(input fence.Fence) {
		if err == nil && input.State() == fence.Abandoned {
			err = fmt.Errorf("%w: the source's stream had waited for a tensor that was never written", ErrAbandoned)
		}
	})
	return err
}
