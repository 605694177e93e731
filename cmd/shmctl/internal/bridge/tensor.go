package bridge

import (
	"context"
	"errors"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

// exportTensor waits for a tensor that a GPU is still writing, and returns the
// attachment that makes a copy of its payload a tensor in host memory. It returns
// false, and counts the loss, for a tensor that has no elements to send.
func (e *exporter) exportTensor(ctx context.Context, f *outFlow, sample ipc.Sample) (attachment []byte, readable bool) {
	attachment, err := tensor.Export(expired, sample)
	// After one unreadable tensor the flow's next is not waited for, so that a stalled
	// GPU holds up other keys only once.
	if errors.Is(err, tensor.ErrPending) && !f.unreadable {
		e.sendBatch(ctx)
		if !e.config.Lossless {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, e.config.Patience)
			defer cancel()
		}
		attachment, err = tensor.Export(ctx, sample)
	}
	switch {
	case errors.Is(err, ipc.ErrIncompatible):
		attachment = sample.Attachment() // it crosses as it is, for its subscribers to judge
	case err != nil:
		e.counters.lost[Unreadable].Add(1)
		if !f.unreadable {
			e.config.Logger.Warn("refusing a key's tensors", "key", f.key, "cause", err)
		}
		f.unreadable = true
		return nil, false
	}
	f.unreadable = false
	return attachment, true
}
