package tensor

import (
	"image"
	"reflect"
	"unsafe"
)

// Element is a Go type that can view a tensor's elements.
type Element interface {
	~bool | ~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64 |
		~float32 | ~float64 | ~complex64 | ~complex128
}

// Go has no 16-bit floats, so these view their bits.
type (
	Float16Bits  uint16 // an element of type Float16
	BFloat16Bits uint16 // an element of type BFloat16
)

var dtypeOfKind = [...]DType{
	reflect.Bool: Bool,
	reflect.Int8: Int8, reflect.Int16: Int16, reflect.Int32: Int32, reflect.Int64: Int64,
	reflect.Uint8: Uint8, reflect.Uint16: Uint16, reflect.Uint32: Uint32, reflect.Uint64: Uint64,
	reflect.Float32: Float32, reflect.Float64: Float64, reflect.Complex64: Complex64, reflect.Complex128: Complex128,
}

// DTypeOf returns the element type that T views.
func DTypeOf[T Element]() DType {
	switch any((*T)(nil)).(type) {
	case *Float16Bits:
		return Float16
	case *BFloat16Bits:
		return BFloat16
	}
	return dtypeOfKind[reflect.TypeFor[T]().Kind()]
}

// Elements views a contiguous tensor of T's type as a slice, in row-major order.
// The slice is the tensor's own memory: a sample's is read-only.
func Elements[T Element](t Tensor) ([]T, error) {
	if dtype := DTypeOf[T](); t.DType != dtype {
		return nil, t.invalidf("its elements cannot be viewed as %v", dtype)
	}
	data, err := t.packedBytes()
	if len(data) == 0 {
		return nil, err
	}
	first := unsafe.Pointer(&data[0])
	var element T
	if alignment := unsafe.Alignof(element); uintptr(first)%alignment != 0 {
		return nil, t.invalidf("its Data is not aligned to %d bytes", alignment)
	}
	return unsafe.Slice((*T)(first), len(data)/int(unsafe.Sizeof(element))), nil
}

// FromSlice views a slice as a row-major tensor in host memory, such as for
// [Publisher.EmitCopy]. The shape must have exactly the slice's elements.
func FromSlice[T Element](elements []T, shape ...int64) (Tensor, error) {
	l := Layout{DType: DTypeOf[T](), Shape: shape}
	span, err := l.Span()
	if err != nil {
		return Tensor{}, err
	}
	if l.Len() != len(elements) {
		return Tensor{}, l.invalidf("it has %d elements, and the slice %d", l.Len(), len(elements))
	}
	return Tensor{Layout: l, Data: unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(elements))), span)}, nil
}

// Gray views a Uint8 tensor of shape [height, width] or [height, width, 1] as an
// image. Its rows may be padded. The pixels are the tensor's own memory.
func Gray(t Tensor) (*image.Gray, error) {
	picture, err := t.pixels(1) // apart, so that this inlines and the image can stay on the stack
	if err != nil {
		return nil, err
	}
	return &picture, nil
}

// RGBA is [Gray] for the shape [height, width, 4].
func RGBA(t Tensor) (*image.RGBA, error) {
	picture, err := t.pixels(4)
	if err != nil {
		return nil, err
	}
	return (*image.RGBA)(&picture), nil
}

// pixels views the tensor as an image with that many channels. It returns an image.Gray for any
// number, since every image type has the same fields.
func (t *Tensor) pixels(channels int64) (image.Gray, error) {
	data, err := t.bytes()
	if err != nil {
		return image.Gray{}, err
	}
	rank := len(t.Shape)
	if shaped := rank == 3 && t.Shape[2] == channels || rank == 2 && channels == 1; !shaped || t.DType != Uint8 {
		return image.Gray{}, t.invalidf("this image needs uint8[height width %d]", channels)
	}
	if !t.packedFrom(1) {
		return image.Gray{}, t.invalidf("an image's rows may be padded, but the pixels of a row must be contiguous")
	}
	stride := t.Stride(0)
	if t.Shape[0] <= 1 || t.empty() { // then any stride is valid, but not for package image
		stride = t.packedStride(0)
	}
	return image.Gray{Pix: data, Stride: int(stride), Rect: image.Rect(0, 0, int(t.Shape[1]), int(t.Shape[0]))}, nil
}

// bytes returns the part of Data that the layout spans.
func (t *Tensor) bytes() ([]byte, error) {
	span, err := t.span()
	switch {
	case err != nil:
		return nil, err
	case !t.Memory.hostVisible():
		return nil, t.invalidf("its elements are in %v memory, which the host cannot view", t.Memory)
	case len(t.Data) < span:
		return nil, t.invalidf("it spans %d bytes, and Data has %d", span, len(t.Data))
	}
	return t.Data[:span:span], nil
}

// packedBytes is bytes for a tensor that must be contiguous.
func (t *Tensor) packedBytes() ([]byte, error) {
	data, err := t.bytes()
	if err == nil && !t.Contiguous() {
		return nil, t.invalidf("it is not contiguous in row-major order; go through its Data by its Strides")
	}
	return data, err
}
