package fanout

import (
	"reflect"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// A part that lacks another would crash only on the path that needs it, which may be a rare one.
func TestEveryPartIsGivenThePartsThatItNames(t *testing.T) {
	f := testkit.Must(New(Config{PoolBytes: 1 << 20}))
	t.Cleanup(func() {
		f.Stop()
		f.Close(link.Closed)
	})
	addresses := map[reflect.Type]uintptr{}
	for _, part := range reflect.ValueOf(f).Elem().Fields() {
		addresses[reflect.PointerTo(part.Type())] = part.UnsafeAddr()
	}
	for partField, part := range reflect.ValueOf(f).Elem().Fields() {
		if part.Kind() != reflect.Struct {
			continue
		}
		for field, value := range part.Fields() {
			if want, isPart := addresses[field.Type]; isPart {
				testkit.Equal(t, partField.Name+"."+field.Name, value.Pointer(), want)
			}
		}
	}
}
