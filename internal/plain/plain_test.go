package plain_test

import (
	"reflect"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/samepage-ipc/samepage/internal/plain"
)

func TestNumbersAndTheirAggregatesPass(t *testing.T) {
	type point struct{ X, Y float32 }
	for _, value := range []any{true, int8(0), uint64(0), 1i, time.Second, struct{}{}, [2][3]point{}} {
		if err := plain.Check(reflect.TypeOf(value)); err != nil {
			t.Errorf("%T: %v", value, err)
		}
	}
}

func TestThePartWithAPointerIsNamed(t *testing.T) {
	type item struct {
		ID   int
		Name string
	}
	type order struct{ Items [2]item }
	for typ, want := range map[reflect.Type]string{
		reflect.TypeFor[order]():          "order.Items[].Name has type string",
		reflect.TypeFor[time.Time]():      "Time.loc has type *time.Location",
		reflect.TypeFor[[]byte]():         "type []uint8",
		reflect.TypeFor[map[int]int]():    "type map[int]int",
		reflect.TypeFor[chan int]():       "type chan int",
		reflect.TypeFor[func()]():         "type func()",
		reflect.TypeFor[error]():          "type error",
		reflect.TypeFor[unsafe.Pointer](): "type unsafe.Pointer",
	} {
		if err := plain.Check(typ); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", typ, err, want)
		}
	}
}
