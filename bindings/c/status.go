package main

// #include "private.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"unsafe"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/rpc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

// statuses maps errors to statuses. It is in order of precedence, since an error may match several.
var statuses = []struct {
	err    error
	status C.int
}{
	{context.Canceled, C.SP_INTERRUPTED},
	{rpc.ErrNoServer, C.SP_NO_SERVER},
	{rpc.ErrServerDied, C.SP_SERVER_DIED},
	{tensor.ErrAbandoned, C.SP_ABANDONED},
	{ipc.ErrIndeterminate, C.SP_INDETERMINATE},
	{ipc.ErrPartial, C.SP_PARTIAL},
	{ipc.ErrFull, C.SP_FULL},
	{ipc.ErrExhausted, C.SP_EXHAUSTED},
	{ipc.ErrHeldLimit, C.SP_HELD_LIMIT},
	{context.DeadlineExceeded, C.SP_TIMEOUT},
	{ipc.ErrStale, C.SP_STALE},
	{ipc.ErrInvalidKey, C.SP_INVALID_KEY},
	{ipc.ErrTooLarge, C.SP_TOO_LARGE},
	{ipc.ErrInvalid, C.SP_INVALID}, // including a limit that will never pass
	{ipc.ErrShortage, C.SP_LIMIT},
	{ipc.ErrClosed, C.SP_CLOSED},
	{ipc.ErrDisconnected, C.SP_DISCONNECTED},
	{ipc.ErrIncompatible, C.SP_INCOMPATIBLE},
}

// status returns an error's code, and leaves its text with the calling thread.
func status(err error) C.int {
	if err == nil {
		return C.SP_OK
	}
	return errorStatus(err)
}

// errorStatus is status for an error that is not nil.
func errorStatus(err error) C.int {
	C.set_last_error(borrowText(err.Error()))
	if end, ok := errors.AsType[*ipc.EndError](err); ok {
		key, size := borrowText(end.Key)
		C.set_last_end(key, size, C.uint64_t(end.Source), C.int(end.Cause), C.int(end.Remaining))
		return C.SP_END
	}
	for _, s := range statuses {
		if errors.Is(err, s.err) {
			return s.status
		}
	}
	if _, ok := errors.AsType[*rpc.Error](err); ok {
		return C.SP_HANDLER
	}
	return C.SP_FAILED
}

// receiveStatus is errorStatus for a receive. If that only found nothing, the status is SP_EMPTY,
// and the receiver's descriptor stops being readable.
func receiveStatus(err error, ready *readiness) C.int {
	if err == ipc.ErrEmpty || errors.Is(err, context.DeadlineExceeded) { //nolint:errorlint // it is never wrapped, and polls are frequent
		ready.clear()
		return C.SP_EMPTY
	}
	return errorStatus(err)
}

// countAndStatus stores a call's count, unless out is nil, and returns its status.
func countAndStatus(n int, err error, out *C.int) C.int {
	if out != nil {
		*out = C.int(n)
	}
	return status(err)
}

// borrowText returns a string's own bytes, with no NUL, for a C function that keeps no pointer to them.
func borrowText(s string) (*C.char, C.size_t) {
	return (*C.char)(unsafe.Pointer(unsafe.StringData(s))), C.size_t(len(s))
}

// kindError matches a sentinel without repeating its words.
type kindError struct {
	text string
	kind error
}

func (e kindError) Error() string { return e.text }
func (e kindError) Unwrap() error { return e.kind }

func invalidf(format string, args ...any) error {
	return kindError{"samepage: " + fmt.Sprintf(format, args...), ipc.ErrInvalid}
}
