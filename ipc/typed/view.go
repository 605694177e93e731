package typed

import (
	"unsafe"

	"github.com/samepage-ipc/samepage/ipc"
)

// These conversions are sound because T has no pointers and is not empty, and
// because a loan is aligned to 64 bytes, which is more than any Go type needs,
// and is trimmed by whole values.

func sizeOf[T any]() int { return int(unsafe.Sizeof(*(*T)(nil))) }

// firstIn views the start of b as a T. It returns nil if b is too short for one.
func firstIn[T any](b []byte) *T {
	if uintptr(len(b)) < unsafe.Sizeof(*(*T)(nil)) {
		return nil
	}
	return (*T)(unsafe.Pointer(unsafe.SliceData(b)))
}

func valuesIn[T any](b []byte) []T { return unsafe.Slice(firstIn[T](b), len(b)/sizeOf[T]()) }

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

func bytesOfAll[T any](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*sizeOf[T]())
}

// rawLoans views typed loans as ipc's, so that a batch needs no copying. A Loan has no other field.
func rawLoans[T any](loans []Loan[T]) []ipc.Loan {
	return unsafe.Slice((*ipc.Loan)(unsafe.Pointer(unsafe.SliceData(loans))), len(loans))
}

// rawSamples views typed samples as ipc's. A Sample has no other field.
func rawSamples[T any](samples []Sample[T]) []ipc.Sample {
	return unsafe.Slice((*ipc.Sample)(unsafe.Pointer(unsafe.SliceData(samples))), len(samples))
}

// These fail to compile if either type gains a field.
var (
	_ [unsafe.Sizeof(ipc.Loan{})]byte   = [unsafe.Sizeof(Loan[byte]{})]byte{}
	_ [unsafe.Sizeof(ipc.Sample{})]byte = [unsafe.Sizeof(Sample[byte]{})]byte{}
)
