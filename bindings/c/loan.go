package main

// #include "private.h"
import "C"

import (
	"github.com/samepage-ipc/samepage/internal/prefetch"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

// loan is what an sp_loan stands for: a plain loan or a tensor's.
type loan struct {
	owner        any // a *publisher, *client or *request
	plain        ipc.Loan
	originalSize C.size_t // of plain, which sp_publish_next borrows again
	size         C.size_t // of plain, after any sp_trim
	tensor       tensor.Loan
}

// giveLoan gives a plain loan to C, in a slot that is reserved or revoked.
func giveLoan(e *slot[loan], owner any, l ipc.Loan, out *C.sp_loan) {
	memory := l.Bytes()
	out.data, out.size = addressOf(memory), C.size_t(len(memory))
	// Entering Go to publish would otherwise wait for the caller's first store.
	prefetch.ForWrite(out.data)
	e.value.owner = owner
	e.value.plain = l
	e.value.originalSize, e.value.size = out.size, out.size
	out.id = e.issue()
}

// takeLoan takes a loan back from C and zeroes it. It also returns the size that the caller left in
// it.
func takeLoan(from *C.sp_loan) (l loan, size C.size_t, err error) {
	l, err = loans.take(from.id)
	size = from.size
	*from = C.sp_loan{}
	return l, size, err
}

// truncate cuts the loan to the size that the caller left in it. If that is too large, it discards the
// loan.
func (l *loan) truncate(size C.size_t) error {
	switch {
	case size > l.size:
		l.discard()
		return invalidf("a loan of %d bytes cannot grow to %d", l.size, size)
	case size < l.size:
		l.plain.Truncate(int(size))
	}
	return nil
}

// prepareToPublish truncates a plain publisher's loan, and returns that publisher. It discards the
// loan if it fails.
func (l *loan) prepareToPublish(size C.size_t) (*publisher, error) {
	p, _ := l.owner.(*publisher)
	if p == nil || p.plain == nil {
		return nil, l.discardMisused()
	}
	return p, l.truncate(size)
}

// discardMisused discards a loan that was passed to the wrong kind of call, and returns the error for
// that.
func (l *loan) discardMisused() error {
	l.discard()
	return invalidf("the loan was borrowed for another use: a sample, a tensor, a request or one request's reply")
}

func (l *loan) discard() {
	l.plain.Discard()
	l.tensor.Discard()
}

//export goTrim
func goTrim(of *C.sp_loan, from, to C.size_t) C.int {
	return status(loans.withLocked(of.id, func(l *loan) error {
		switch {
		case l.plain == ipc.Loan{}:
			return invalidf("a tensor's loan cannot be trimmed")
		case from > to || to > min(l.size, of.size):
			return invalidf("a loan of %d bytes cannot be trimmed to those from %d to %d", min(l.size, of.size), from, to)
		}
		l.plain.Trim(int(from), int(to))
		l.size = to - from
		of.data, of.size = addressOf(l.plain.Bytes()), l.size
		return nil
	}))
}

//export goDiscard
func goDiscard(from *C.sp_loan) C.int {
	l, _, err := takeLoan(from)
	l.discard()
	return status(err)
}
