// Command c is libsamepage, built with -buildmode=c-shared. samepage.h is its interface.
//
// Each public function is in entry.c, which checks its pointers and calls one of the Go functions
// that are exported here. That looks up its handles (handles.go), turns its timeout and options
// into a context (wait.go), calls the Go API, and turns the error into a status (status.go).
// The other Go files each serve one kind of handle. fork.c and signals.c do what cannot be done in Go.
//
// Every file imports "C", so a build without cgo leaves the package out.
package main

// #cgo CFLAGS: -D_GNU_SOURCE
import "C"

func main() {}
