package printer

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

// awaitingTensors wraps a function that prints payloads. The result waits for a tensor
// that a GPU is still writing, and fails on one whose elements this process cannot read.
func awaitingTensors(ctx context.Context, print func(ipc.Sample) error) func(ipc.Sample) error {
	return func(s ipc.Sample) error {
		if s.Encoding() == tensor.Encoding {
			if _, err := tensor.Export(ctx, s); err != nil && !errors.Is(err, ipc.ErrIncompatible) {
				return err
			}
		}
		return print(s)
	}
}

// printTensorText finishes a sample's line with its tensor's layout and metadata.
func (p *Printer) printTensorText(s ipc.Sample) error {
	t, meta, err := tensor.Decode(s)
	if err != nil {
		_, err = fmt.Fprintf(p.out, "(%s)\n", render.Escape(err.Error()))
		return err
	}
	line := fmt.Appendf(p.out.AvailableBuffer(), "%v bytes=%d memory=%v sequence=%d", t.Layout, meta.Bytes, meta.Memory, meta.Sequence)
	if !meta.Published.IsZero() {
		line = append(line, " published="...)
		line = meta.Published.UTC().AppendFormat(line, time.RFC3339Nano)
	}
	if meta.Capture.Clock != "" {
		line = fmt.Appendf(line, " capture=%d clock=%s", meta.Capture.Nanos, render.Escape(meta.Capture.Clock))
	}
	if meta.FrameID != 0 {
		line = fmt.Appendf(line, " frame=%d", meta.FrameID)
	}
	if meta.TraceID != [16]byte{} {
		line = fmt.Appendf(line, " trace=%x", meta.TraceID)
	}
	if meta.Flags != 0 {
		line = fmt.Appendf(line, " flags=%v", meta.Flags)
	}
	_, err = p.out.Write(append(line, '\n'))
	return err
}

// printTensorJSON finishes a sample's object with its tensor's layout and metadata. The
// 64-bit values that the publisher chose are strings, because many readers of JSON round
// large numbers.
func (p *Printer) printTensorJSON(s ipc.Sample) error {
	t, meta, err := tensor.Decode(s)
	if err != nil {
		_, err = fmt.Fprintf(p.out, `,"error":"%s"}`+"\n", render.EscapeJSON(err.Error()))
		return err
	}
	line := fmt.Appendf(p.out.AvailableBuffer(), `,"tensor":{"dtype":"%v","shape":`, t.DType)
	line = appendJSONArray(line, t.Shape)
	if t.Strides != nil {
		line = append(line, `,"strides":`...)
		line = appendJSONArray(line, t.Strides)
	}
	line = fmt.Appendf(line, `,"bytes":%d,"memory":"%v","sequence":%d,"flags":%d`, meta.Bytes, meta.Memory, meta.Sequence, meta.Flags)
	if !meta.Published.IsZero() {
		line = fmt.Appendf(line, `,"published":"%s"`, meta.Published.UTC().Format(time.RFC3339Nano))
	}
	if meta.Capture.Clock != "" {
		line = fmt.Appendf(line, `,"capture":"%d","clock":"%s"`, meta.Capture.Nanos, render.EscapeJSON(meta.Capture.Clock))
	}
	if meta.FrameID != 0 {
		line = fmt.Appendf(line, `,"frame":"%d"`, meta.FrameID)
	}
	if meta.TraceID != [16]byte{} {
		line = fmt.Appendf(line, `,"trace":"%x"`, meta.TraceID)
	}
	_, err = p.out.Write(append(line, "}}\n"...))
	return err
}

func appendJSONArray(dst []byte, numbers []int64) []byte {
	dst = append(dst, '[')
	for i, n := range numbers {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = strconv.AppendInt(dst, n, 10)
	}
	return append(dst, ']')
}
