package tensor

import (
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/internal/argument"
)

// MaxRank is the most axes that a tensor can have.
const MaxRank = 8

// Layout says where a tensor's elements lie. Strides may pad and transpose, but
// not run backwards, interleave axes or give two elements one address.
type Layout struct {
	DType   DType
	Shape   []int64 // rank 0 to 8; an extent of 0 makes the tensor empty
	Strides []int64 // in bytes, each a multiple of the element's size; nil is row-major
}

// Tensor is a layout and the memory that it describes.
type Tensor struct {
	Layout
	Memory    Memory
	Data      []byte  // Host and Pinned
	DevicePtr uintptr // Device and Managed
}

// String returns a description such as "uint8[480 640]".
func (l Layout) String() string {
	// Clones, so that a caller's shape can stay on its stack.
	text := fmt.Sprintf("%v%v", l.DType, append([]int64{}, l.Shape...))
	if len(l.Strides) > 0 {
		text += fmt.Sprintf(" strides %v", append([]int64{}, l.Strides...))
	}
	return text
}

// Span returns the bytes from the start of the first element to the end of the
// last, or 0 for an empty tensor. An invalid layout gives [ipc.ErrInvalid].
func (l Layout) Span() (int, error) { return l.span() }

// span is [Layout.Span] without the copy of the layout. It works outward from the innermost axis, and
// refuses a stride that would overlap the axes within it.
func (l *Layout) span() (int, error) {
	if err := l.check(); err != nil || l.empty() {
		return 0, err
	}
	order := l.axesByStride()
	span := int64(l.DType.Size())
	for _, axis := range order[:len(l.Shape)] {
		if l.Shape[axis] == 1 {
			continue
		}
		stride := span
		if len(l.Strides) > 0 {
			stride = l.Strides[axis]
		}
		if stride < span {
			return 0, l.invalidf("the stride of axis %d must reach the %d bytes that the axes within it cover", axis, span)
		}
		high, added := bits.Mul64(uint64(l.Shape[axis]-1), uint64(stride))
		if high != 0 || added > uint64(math.MaxInt64-span) {
			return 0, l.invalidf("%w: its size overflows 63 bits", ipc.ErrTooLarge)
		}
		span += int64(added)
	}
	return int(span), nil
}

// check makes the checks of a layout that do not depend on the order of its axes.
func (l *Layout) check() error {
	switch {
	case !l.DType.valid():
		return l.DType.invalidError()
	case len(l.Shape) > MaxRank:
		return argument.OverLimit(l.invalidf("rank %d exceeds %d", len(l.Shape), MaxRank))
	case len(l.Strides) > 0 && len(l.Strides) != len(l.Shape):
		return l.invalidf("give one stride for each axis, or none")
	}
	for axis, extent := range l.Shape {
		if extent < 0 {
			return l.invalidf("the extent of axis %d is negative", axis)
		}
	}
	for axis, stride := range l.Strides {
		if size := l.DType.Size(); stride < 0 || stride%int64(size) != 0 {
			return l.invalidf("the stride of axis %d must be a nonnegative multiple of the element's %d bytes", axis, size)
		}
	}
	return nil
}

// invalidf formats an ErrInvalid that describes the layout.
func (l *Layout) invalidf(format string, args ...any) error {
	return fmt.Errorf("%w: layout %s: %w", ipc.ErrInvalid, l.String(), fmt.Errorf(format, args...))
}

func (l *Layout) empty() bool { return slices.Contains(l.Shape, 0) }

// axesByStride sorts the axes, innermost first. A row-major span is the same in any order.
func (l *Layout) axesByStride() [MaxRank]uint8 {
	order := [MaxRank]uint8{0, 1, 2, 3, 4, 5, 6, 7}
	for i := range l.Strides {
		for ; i > 0 && l.Strides[order[i]] < l.Strides[order[i-1]]; i-- {
			order[i], order[i-1] = order[i-1], order[i]
		}
	}
	return order
}

// Len returns the number of elements of a valid layout.
func (l Layout) Len() int {
	n := int64(1)
	for _, extent := range l.Shape {
		n *= extent
	}
	return int(n)
}

// Stride returns the bytes between neighbours along an axis of a valid layout,
// whether or not it has Strides.
func (l Layout) Stride(axis int) int64 {
	if len(l.Strides) > 0 {
		return l.Strides[axis]
	}
	return l.packedStride(axis)
}

// packedStride returns the stride that an axis has in row-major order with no padding.
func (l *Layout) packedStride(axis int) int64 {
	return int64(l.DType.Size() * Layout{Shape: l.Shape[axis+1:]}.Len())
}

// Contiguous reports whether the elements of a valid layout lie in row-major
// order with no padding.
func (l Layout) Contiguous() bool { return l.packedFrom(0) }

// packedFrom is Contiguous for the axes from first on.
func (l *Layout) packedFrom(first int) bool {
	for axis := first; axis < len(l.Strides); axis++ {
		if l.Shape[axis] > 1 && l.Strides[axis] != l.packedStride(axis) {
			return l.empty()
		}
	}
	return true
}

// axes backs a layout's slices, so that handing one out allocates nothing.
type axes struct{ shape, strides [MaxRank]int64 }

// attach points a layout's slices at the arrays.
func (a *axes) attach(l *Layout, rank int, strided bool) {
	l.Shape = a.shape[:rank:rank]
	l.Strides = nil
	if strided {
		l.Strides = a.strides[:rank:rank]
	}
}

// copyLayout copies a valid layout, with the arrays behind the copy's slices.
func (a *axes) copyLayout(to, from *Layout) {
	to.DType = from.DType
	rank := copy(a.shape[:], from.Shape)
	strides := copy(a.strides[:], from.Strides)
	a.attach(to, rank, strides > 0)
}

// set fills a tensor field by field. Here and on the rest of a tensor's path,
// building a large struct and then copying it stalls the processor.
func (t *Tensor) set(l *Layout, memory Memory, data []byte) {
	t.DType = l.DType
	t.Shape = l.Shape
	t.Strides = l.Strides
	t.Memory = memory
	if memory.hostVisible() {
		t.Data = data
	}
}
