package tensor

import (
	"context"
	"errors"
	"log/slog"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/internal/argument"
	"github.com/samepage-ipc/samepage/ipc/tensor/internal/fence"
)

// Decode reads a plain sample as a tensor, for tools that handle any kind. The
// tensor's Data is the sample's payload. It is nil if the elements are in device
// memory, or if a stream has not finished them, which [Export] waits for. A sample
// that is not a sound tensor gives [ipc.ErrIncompatible]. Unlike a [Subscriber],
// Decode allocates.
func Decode(s ipc.Sample) (t Tensor, md Metadata, err error) {
	h, f, err := decodePlain(s)
	if err != nil {
		return Tensor{}, Metadata{}, err
	}
	md.set(h, s)
	if f.State() != fence.Written {
		return h.tensor(nil), md, nil
	}
	return h.tensor(s.Payload()), md, nil
}

// Export is for tools that store or forward plain samples. It waits until a
// tensor's payload is its finished elements, and returns the attachment with which
// a copy of them is a tensor in host memory. One that is there already gets its own
// attachment back, unchecked.
//
// The error matches [errors.ErrUnsupported] for device memory, and otherwise is as
// for [Decode] and [Sample.Sync].
func Export(ctx context.Context, s ipc.Sample) (attachment []byte, err error) {
	if ctx == nil {
		return nil, argument.ErrNilContext
	}
	if from := s.Attachment(); len(from) > atMemory && Memory(from[atMemory]) == Host {
		return from, nil
	}
	h, f, err := decodePlain(s)
	if err != nil {
		return nil, err
	}
	if h.memory == Device {
		return nil, withKey(s.Key(), invalidf("%w: its elements are in the memory of %v, and only a CUDA program on this machine can read them; "+
			"publish a copy in Host or Pinned memory", errors.ErrUnsupported, h.location.gpu))
	}
	if err := awaitFence(ctx, s.Key(), f); err != nil {
		return nil, err
	}
	attachment = beginHeader(new([maxHeader]byte), &h.layout, Host, h.options.Capture.Clock)
	finishHeader(attachment, &h.options)
	return attachment, nil
}

// decodePlain decodes a sample's header. It returns a fence only for pinned memory, which is the one
// kind that a tool could read too early.
func decodePlain(s ipc.Sample) (h *header, f fence.Fence, err error) {
	h = new(header)
	err = h.decode(s)
	if err == nil && h.memory == Pinned {
		_, f, err = viewOf(s, h, slog.Default())
	}
	return h, f, err
}
