package tensor_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

// addresses lists where the elements start, with the last of the axes varying fastest.
func addresses(l tensor.Layout, axes []int) []int64 {
	all := []int64{0}
	for _, axis := range axes {
		var next []int64
		for _, base := range all {
			for i := range l.Shape[axis] {
				next = append(next, base+i*l.Strides[axis])
			}
		}
		all = next
	}
	return all
}

// walksForward reports whether some order of the remaining axes meets each element wholly after the last.
func walksForward(l tensor.Layout, chosen, remaining []int) bool {
	for i, axis := range remaining {
		if walksForward(l, append(slices.Clone(chosen), axis), slices.Delete(slices.Clone(remaining), i, i+1)) {
			return true
		}
	}
	if len(remaining) > 0 {
		return false
	}
	all := addresses(l, chosen)
	for i := 1; i < len(all); i++ {
		if all[i] < all[i-1]+int64(l.DType.Size()) {
			return false
		}
	}
	return true
}

func TestStrideRulesAgreeWithEnumeration(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	verdicts := map[bool]int{}
	for range 10000 {
		l := tensor.Layout{DType: tensor.DType{Code: tensor.CodeUint, Bits: 8, Lanes: uint16(1 + random.IntN(3))}}
		size := int64(l.DType.Size())
		whole := true
		var axes []int
		for axis := range random.IntN(5) {
			stride := random.Int64N(1<<random.IntN(6)+1) * size
			if random.IntN(20) == 0 {
				stride--
			}
			whole = whole && stride >= 0 && stride%size == 0
			l.Shape = append(l.Shape, (random.Int64N(10)+2)/3)
			l.Strides = append(l.Strides, stride)
			axes = append(axes, axis)
		}
		valid := whole && walksForward(l, nil, axes)
		verdicts[valid]++
		span, err := l.Span()
		if valid != (err == nil) {
			t.Fatalf("%v: valid is %v, but Span gives %v", l, valid, err)
		}
		if !valid {
			continue
		}
		all := addresses(l, axes)
		end := int64(0)
		packed := true
		for i, address := range all {
			end = max(end, address+size)
			packed = packed && address == int64(i)*size
		}
		if int64(span) != end || l.Len() != len(all) || l.Contiguous() != packed {
			t.Fatalf("%v: span %d, Len %d and Contiguous %v; want %d, %d and %v", l, span, l.Len(), l.Contiguous(), end, len(all), packed)
		}
	}
	testkit.Equal(t, "both verdicts are common", min(verdicts[true], verdicts[false]) > 1000, true)
}

func TestBadLayoutsNameTheirFault(t *testing.T) {
	for _, c := range []struct {
		layout tensor.Layout
		cause  string
	}{
		{tensor.Layout{}, "DLPack"},
		{layout(tensor.DType{Code: 18, Bits: 8, Lanes: 1}), "DLPack"},
		{layout(tensor.DType{Code: 17, Bits: 8, Lanes: 1}), "DLPack"},
		{layout(tensor.Uint8, make([]int64, 9)...), "rank 9"},
		{layout(tensor.Uint8, 0, -1), "negative"},
		{strided(layout(tensor.Uint8, 2, 2), 1), "each axis"},
		{strided(layout(tensor.Uint8, 2), 0), "must reach"},
		{layout(tensor.Uint8, 1<<32, 1<<32), "overflows"},
		{layout(tensor.Uint16, 1<<62), "overflows"},
		{strided(layout(tensor.Uint8, 2), math.MaxInt64), "overflows"},
		{strided(layout(tensor.Uint8, 5), 1<<62), "overflows"},
	} {
		_, err := c.layout.Span()
		testkit.Is(t, err, ipc.ErrInvalid)
		testkit.Mentions(t, err, c.cause)
	}
}
