package tensor

import (
	"bytes"
	"encoding/hex"
	"math/big"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

func headerOf(l Layout, memory Memory, o EmitOptions) []byte {
	h := beginHeader(new([maxHeader]byte), &l, memory, o.Capture.Clock)
	finishHeader(h, &o)
	return h
}

func paddedHeader() []byte {
	return headerOf(Layout{Float32, []int64{2, 3}, []int64{16, 4}}, Host, EmitOptions{Time{"ptp", -2}, 9, [16]byte{0: 1, 15: 2}, FlagDegraded})
}

func TestHeaderBytesAreAsDocumented(t *testing.T) {
	testkit.Equal(t, "header", hex.EncodeToString(paddedHeader()), "01000202"+"02200100"+"02000000"+"03000000"+
		"feffffffffffffff"+"0900000000000000"+"01000000000000000000000000000002"+
		"0200000000000000"+"0300000000000000"+"1000000000000000"+"0400000000000000"+"707470")
}

func TestMalformedHeadersNameTheirFault(t *testing.T) {
	testkit.OK(t, new(header).parse(paddedHeader(), 28))
	for cause, edit := range map[string]struct{ at, value int }{
		"version 2": {atVersion, 2}, "managed": {atMemory, 3}, "9 axes": {atRank, 9}, "1 strides": {atStrideCount, 1},
		"DLPack": {atBits, 0}, "flags": {atFlags, 4}, "name of 4": {atClockLength, 4}, "no clock": {atClockLength, 0},
		"payload has 28": {atAxes, 3}, "overflows": {atAxes + 7, 0x40}, "negative": {atAxes + 7, 0x80},
	} {
		from := paddedHeader()
		from[edit.at] = byte(edit.value)
		testkit.Mentions(t, new(header).parse(from, 28), cause)
	}
}

func TestADeviceTensorHasMetadataAndNoView(t *testing.T) {
	var h header
	at := location{generation: 7, slot: 1, offset: 256, poolBytes: 512, gpu: [16]byte{0: 0xab, 15: 0xcd}}
	testkit.OK(t, h.parse(deviceHeader(at), 0))
	testkit.Equal(t, "span", h.span, 64)
	testkit.Equal(t, "location", h.location, at)
	testkit.Equal(t, "its bytes", hex.EncodeToString(at.appendTo(nil)),
		"0700000000000000"+"0100000000000000"+"0001000000000000"+"0002000000000000"+"ab0000000000000000000000000000cd")
	_, err := Elements[uint8](h.tensor(nil))
	testkit.Mentions(t, err, "device memory")
}

func deviceHeader(at location) []byte {
	return at.appendTo(headerOf(Layout{DType: Uint8, Shape: []int64{64}}, Device, EmitOptions{}))
}

func TestALocationOutsideItsPoolIsRefused(t *testing.T) {
	for _, at := range []location{{offset: 256, poolBytes: 319}, {offset: -256, poolBytes: 64}, {slot: -1, poolBytes: 64}, {offset: 1 << 62, poolBytes: -1 << 62}} {
		testkit.Mentions(t, new(header).parse(deviceHeader(at), 0), "outside its pool")
	}
	testkit.Mentions(t, new(header).parse(deviceHeader(location{offset: 64, poolBytes: 512}), 0), "not a multiple of 256")
	whole := deviceHeader(location{poolBytes: 64})
	testkit.Mentions(t, new(header).parse(whole[:len(whole)-1], 0), "does not say where")
}

func FuzzHeader(f *testing.F) {
	f.Add(paddedHeader(), uint16(28))
	f.Add(headerOf(Layout{DType: Uint8, Shape: []int64{2, 3, 4}}, Host, EmitOptions{}), uint16(24))
	f.Add(headerOf(Layout{DType: Uint8, Shape: []int64{0, 1 << 62}}, Host, EmitOptions{}), uint16(0))
	f.Add(deviceHeader(location{poolBytes: 64}), uint16(0))
	f.Fuzz(func(t *testing.T, from []byte, payloadBytes uint16) {
		var h header
		if h.parse(from, int(payloadBytes)) != nil {
			return
		}
		if again := headerOf(h.layout, h.memory, h.options); !bytes.HasPrefix(from, again) {
			t.Fatalf("%x is written back as %x", from, again)
		}
		view := h.tensor(make([]byte, payloadBytes))
		if !view.Memory.hostVisible() || view.empty() {
			return
		}
		end := big.NewInt(int64(view.DType.Size()))
		for axis, extent := range view.Shape {
			end.Add(end, new(big.Int).Mul(big.NewInt(extent-1), big.NewInt(view.Stride(axis))))
		}
		if end.Cmp(big.NewInt(int64(payloadBytes))) != 0 {
			t.Fatalf("%v ends at %v, and its payload at %d", view.Layout, end, payloadBytes)
		}
		if picture, err := RGBA(view); err == nil {
			picture.At(picture.Rect.Dx()-1, picture.Rect.Dy()-1) // panics if out of bounds
		}
	})
}
