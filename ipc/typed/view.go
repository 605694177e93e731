package typed

import "unsafe"

// These conversions are sound because T has no pointers and is not empty, and
// because payloads are aligned to 64 bytes, which is more than any Go type needs.

func sizeOf[T any]() int { return int(unsafe.Sizeof(*(*T)(nil))) }

// firstIn returns nil if b is too short for a T.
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
