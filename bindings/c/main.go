// Command c is libsamepage, built with -buildmode=c-shared. samepage.h is its
// interface, and entry.c calls the functions exported here.
//
// Every file imports "C", so a build without cgo leaves the package out.
package main

// #cgo CFLAGS: -D_GNU_SOURCE
import "C"

func main() {}
