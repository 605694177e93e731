package tensor_test

import (
	"image"
	"image/color"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

func viewsInPlace[T tensor.Element](t *testing.T, dtype tensor.DType) {
	t.Helper()
	values := make([]T, 6)
	source := testkit.Must(tensor.FromSlice(values, 3, 2))
	testkit.Equal(t, "dtype", source.DType, dtype)
	view := testkit.Must(tensor.Elements[T](source))
	testkit.Equal(t, "the same memory", len(view) == 6 && &view[5] == &values[5], true)
}

func TestElementsViewEachType(t *testing.T) {
	type celsius float32
	viewsInPlace[bool](t, tensor.Bool)
	viewsInPlace[int8](t, tensor.Int8)
	viewsInPlace[int16](t, tensor.Int16)
	viewsInPlace[int32](t, tensor.Int32)
	viewsInPlace[int64](t, tensor.Int64)
	viewsInPlace[uint8](t, tensor.Uint8)
	viewsInPlace[uint16](t, tensor.Uint16)
	viewsInPlace[uint32](t, tensor.Uint32)
	viewsInPlace[uint64](t, tensor.Uint64)
	viewsInPlace[tensor.Float16Bits](t, tensor.Float16)
	viewsInPlace[tensor.BFloat16Bits](t, tensor.BFloat16)
	viewsInPlace[celsius](t, tensor.Float32)
	viewsInPlace[float64](t, tensor.Float64)
	viewsInPlace[complex64](t, tensor.Complex64)
	viewsInPlace[complex128](t, tensor.Complex128)
	testkit.Equal(t, "empty", len(testkit.Must(tensor.Elements[int8](tensor.Tensor{Layout: layout(tensor.Int8, 0)}))), 0)
	testkit.Is(t, testkit.ErrOf(tensor.FromSlice([]int8{1, 2}, 3)), ipc.ErrInvalid)
}

func TestElementsRefuseAWrongView(t *testing.T) {
	data := testkit.Must(tensor.FromSlice(make([]int32, 8), 8)).Data
	square := layout(tensor.Int32, 2, 2)
	for cause, bad := range map[string]tensor.Tensor{
		"viewed as int32": {Layout: layout(tensor.Float32, 2), Data: data},
		"not contiguous":  {Layout: strided(square, 12, 4), Data: data},
		"Data has 15":     {Layout: square, Data: data[:15]},
		"aligned":         {Layout: square, Data: data[1:]},
		"device memory":   {Layout: square, Memory: tensor.Device},
	} {
		_, err := tensor.Elements[int32](bad)
		testkit.Is(t, err, ipc.ErrInvalid)
		testkit.Mentions(t, err, cause)
	}
}

func TestImagesViewTheTensorsOwnPixels(t *testing.T) {
	over := func(l tensor.Layout) tensor.Tensor { return tensor.Tensor{Layout: l, Data: make([]byte, 64)} }
	for last, l := range map[int]tensor.Layout{5: layout(tensor.Uint8, 2, 3, 1), 10: strided(layout(tensor.Uint8, 2, 3), 8, 1)} {
		frame := over(l)
		gray := testkit.Must(tensor.Gray(frame))
		gray.SetGray(2, 1, color.Gray{Y: 7})
		testkit.Equal(t, "bounds", gray.Rect, image.Rect(0, 0, 3, 2))
		testkit.Equal(t, "last pixel", frame.Data[last], 7)
	}
	frame := over(strided(layout(tensor.Uint8, 2, 3, 4), 16, 4, 1))
	testkit.Must(tensor.RGBA(frame)).SetRGBA(2, 1, color.RGBA{1, 2, 3, 4})
	testkit.Equal(t, "last pixel", [4]byte(frame.Data[24:]), [4]byte{1, 2, 3, 4})

	for _, l := range []tensor.Layout{
		small,
		layout(tensor.Int8, 2, 3),
		layout(tensor.Uint8, 2, 3, 3),
		strided(layout(tensor.Uint8, 2, 3), 1, 2),
		layout(tensor.Uint8, 9, 9),
	} {
		testkit.Is(t, testkit.ErrOf(tensor.Gray(over(l))), ipc.ErrInvalid)
		testkit.Is(t, testkit.ErrOf(tensor.RGBA(over(l))), ipc.ErrInvalid)
	}
}
