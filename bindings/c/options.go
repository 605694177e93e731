package main

// #include "private.h"
import "C"

import (
	"context"
	"fmt"
	"math"
	"unsafe"

	"github.com/samepage-ipc/samepage/ipc"
)

// optionBuffer is room for every option, on the caller's stack.
type optionBuffer [4]ipc.Option

// fill converts C's options, which may be nil, and returns the part of the buffer that they take.
func (b *optionBuffer) fill(o *C.sp_options) []ipc.Option {
	list := b[:0]
	if o == nil {
		return list
	}
	if o.key != nil {
		list = append(list, ipc.WithKey(C.GoString(o.key)))
	}
	if o.encoding != nil {
		list = append(list, ipc.WithEncoding(C.GoString(o.encoding)))
	}
	if o.attachment != nil {
		// One byte too many is enough to be refused, and never read.
		list = append(list, ipc.WithAttachment(unsafe.Slice((*byte)(o.attachment), min(o.attachment_size, ipc.MaxAttachment+1))))
	}
	if o.priority != 0 {
		list = append(list, ipc.WithPriority(int(o.priority)))
	}
	return list
}

// withPublishContext runs any kind of publish within a timeout and options, and returns its count and
// status.
func withPublishContext(o *C.sp_options, timeout C.int64_t, reached *C.int, publish func(context.Context) (int, error)) C.int {
	ctx := callContext(timeout, o)
	n, err := publish(ctx)
	releaseContext(ctx)
	return countAndStatus(n, err, reached)
}

// bytesAt views the caller's memory as a payload.
func bytesAt(data unsafe.Pointer, size C.size_t) ([]byte, error) {
	if size > ipc.MaxPoolBytes {
		return nil, fmt.Errorf("%w: no pool holds %d bytes", ipc.ErrTooLarge, size)
	}
	return unsafe.Slice((*byte)(data), size), nil
}

// emptyData is the address of every empty payload, since C may not keep a pointer into Go's memory.
var emptyData = C.malloc(1)

// addressOf returns where shared memory starts, for C to keep. It is never nil.
func addressOf(mapped []byte) unsafe.Pointer {
	if len(mapped) == 0 {
		return emptyData
	}
	return unsafe.Pointer(&mapped[0])
}

// saturate converts a C int to one of Go's 8-bit enumerations. A number that is out of range stays out
// of range, for Go to refuse.
func saturate[T ~uint8](n C.int) T { return T(min(uint(n), math.MaxUint8)) }
