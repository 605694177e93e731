// Package plain decides whether values of a type can live in shared memory.
package plain

import (
	"fmt"
	"reflect"
)

// Check returns an error naming the first part of t that holds an address,
// which would mean nothing in another process.
func Check(t reflect.Type) error { return check(t, t.String()) }

func check(t reflect.Type, path string) error {
	switch t.Kind() {
	case reflect.Array:
		return check(t.Elem(), path+"[]")
	case reflect.Struct:
		for field := range t.Fields() {
			if err := check(field.Type, path+"."+field.Name); err != nil {
				return err
			}
		}
	case reflect.Chan, reflect.Func, reflect.Interface, reflect.Map,
		reflect.Pointer, reflect.Slice, reflect.String, reflect.UnsafePointer:
		return fmt.Errorf("%s has type %s, which holds a pointer; use numbers, and arrays and structs of them", path, t)
	}
	return nil
}
