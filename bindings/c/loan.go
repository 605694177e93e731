package main

// #include "private.h"
import "C"

import (
	"github.com/samepage-ipc/samepage/internal/prefetch"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

// loan is either plain or a tensor.
type loan struct {
	owner  any // a *publisher, *client or *call
	plain  ipc.Loan
	lent   C.size_t // plain's size at first
	size   C.size_t // and since it was trimmed
	tensor tensor.Loan
}

// lend gives a plain loan to C, in a slot that is reserved or claimed.
func lend(e *slot[loan], owner any, l ipc.Loan, out *C.sp_loan) {
	memory := l.Bytes()
	out.data, out.size = addressOf(memory), C.size_t(len(memory))
	// Entering Go to publish would otherwise wait for the caller's first store.
	prefetch.ForWrite(out.data)
	e.value.owner, e.value.plain, e.value.lent, e.value.size = owner, l, out.size, out.size
	out.id = e.issue()
}

// takeLoan also returns the size that the caller left in it.
func takeLoan(from *C.sp_loan) (l loan, size C.size_t, err error) {
	l, err = loans.take(from.id)
	size, *from = from.size, C.sp_loan{}
	return l, size, err
}

// truncate discards the loan if it fails.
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

// sampleOf readies a plain publisher's loan to be published. It discards the loan if it fails.
func (l *loan) sampleOf(size C.size_t) (*publisher, error) {
	p, _ := l.owner.(*publisher)
	if p == nil || p.plain == nil {
		return nil, l.misused()
	}
	return p, l.truncate(size)
}

func (l *loan) misused() error {
	l.discard()
	return invalidf("the loan was borrowed for another use: a sample, a tensor, a request or one request's reply")
}

func (l *loan) discard() {
	l.plain.Discard()
	l.tensor.Discard()
}

//export goTrim
func goTrim(of *C.sp_loan, from, to C.size_t) C.int {
	return status(loans.visit(of.id, func(l *loan) error {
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
