package tensor

import (
	"fmt"
	"strconv"

	"github.com/samepage-ipc/samepage/ipc"
)

// DType is the type of an element, as in DLPack: Lanes numbers of Bits bits each.
type DType struct {
	Code, Bits uint8
	Lanes      uint16
}

// DLPack's type codes. Codes 7 to 17, its floats of 8, 6 and 4 bits, are valid too.
const (
	CodeInt = iota
	CodeUint
	CodeFloat
	CodeOpaque
	CodeBFloat
	CodeComplex
	CodeBool
)

// The common types.
var (
	Bool       = DType{CodeBool, 8, 1}
	Int8       = DType{CodeInt, 8, 1}
	Int16      = DType{CodeInt, 16, 1}
	Int32      = DType{CodeInt, 32, 1}
	Int64      = DType{CodeInt, 64, 1}
	Uint8      = DType{CodeUint, 8, 1}
	Uint16     = DType{CodeUint, 16, 1}
	Uint32     = DType{CodeUint, 32, 1}
	Uint64     = DType{CodeUint, 64, 1}
	Float16    = DType{CodeFloat, 16, 1}
	BFloat16   = DType{CodeBFloat, 16, 1}
	Float32    = DType{CodeFloat, 32, 1}
	Float64    = DType{CodeFloat, 64, 1}
	Complex64  = DType{CodeComplex, 64, 1}
	Complex128 = DType{CodeComplex, 128, 1}
)

var codes = [...]struct {
	name string
	bits uint8 // if the code fixes them
}{
	{"int", 0}, {"uint", 0}, {"float", 0}, {"opaque", 0}, {"bfloat", 0}, {"complex", 0}, {"bool", 0},
	{"float8_e3m4", 8}, {"float8_e4m3", 8}, {"float8_e4m3b11fnuz", 8}, {"float8_e4m3fn", 8},
	{"float8_e4m3fnuz", 8}, {"float8_e5m2", 8}, {"float8_e5m2fnuz", 8}, {"float8_e8m0fnu", 8},
	{"float6_e2m3fn", 6}, {"float6_e3m2fn", 6}, {"float4_e2m1fn", 4},
}

// Size returns the bytes of one element, rounded up.
func (d DType) Size() int { return (int(d.Bits)*int(d.Lanes) + 7) / 8 }

// String returns a name such as "float32", or "uint8x4" for four lanes.
func (d DType) String() string {
	if !d.valid() {
		return fmt.Sprintf("DType{Code: %d, Bits: %d, Lanes: %d}", d.Code, d.Bits, d.Lanes)
	}
	name := codes[d.Code].name
	if codes[d.Code].bits == 0 && (d.Code != CodeBool || d.Bits != 8) {
		name += strconv.Itoa(int(d.Bits))
	}
	if d.Lanes > 1 {
		name += "x" + strconv.Itoa(int(d.Lanes))
	}
	return name
}

func (d DType) valid() bool {
	return int(d.Code) < len(codes) && d.Bits != 0 && d.Lanes != 0 &&
		(codes[d.Code].bits == 0 || codes[d.Code].bits == d.Bits)
}

func (d DType) invalidError() error {
	return fmt.Errorf("%w: %v is not a DLPack type; use one such as tensor.Float32", ipc.ErrInvalid, d)
}
