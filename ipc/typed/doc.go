// Package typed publishes Go values with no encoding and no copy.
//
// A [Publisher] lends out a *T or a []T that lives in its pool, and each
// [Subscriber] gets a pointer to those very values. T is made of numbers and
// booleans, and of arrays and structs of them. One that holds a pointer, string,
// slice, map or the like is refused at declaration, with the field's name.
//
// The handles have the methods of ipc's, with values in place of bytes: batches, work
// queues and flushing all work as they do there.
//
// # Compatibility
//
// Two types are compatible if they have the same layout: the same kinds, sizes,
// array lengths and offsets, and the same field names in the same order. The
// names of types and packages do not count, nor do tags and methods, so two
// programs can each declare the struct. Types such as Celsius and Fahrenheit
// that are both a bare float64 are therefore compatible; a field name tells them
// apart.
//
// A fingerprint of the layout travels as the publisher's encoding. For each
// sample of another layout, or from an untyped publisher, a subscriber returns
// [ipc.ErrIncompatible] and names both types. It stays usable.
//
// # Lifetimes
//
// Everything else is as in package ipc. A loan's values are not zeroed, and are
// valid until it is published or discarded. A sample's values are read-only, so
// that writing to them faults, and are valid until it is released, whoever
// crashes meanwhile. Handles are safe for concurrent use unless Exclusive.
package typed
