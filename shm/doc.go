// Package shm maps memory that several processes share, and lets them sleep on it.
//
// A [Segment] is either anonymous or named. An anonymous one ([New], [Attach])
// is a sealed memfd: it travels as a descriptor, nobody can resize it under a
// reader, it can be read-only to all but its creator, and the kernel frees it
// when its last user goes, even by kill -9. Its pages are allocated as they are
// touched. A named one ([Create], [Open]) is a file, best on tmpfs. It is
// allocated in full, so a full file system is an error and never a SIGBUS, and
// it stays until someone removes it.
//
// Every segment starts with a header that names its [Format]. Mapping one as
// another format or version is an error.
//
// [NewFile], [InitFile] and [Check] are for a program that maps a segment by itself.
//
// The slice from [Segment.Bytes] is invalid after [Segment.Close]: using it
// faults. A Segment's methods must not run at the same time as its Close.
//
// A [Bell] placed in a segment lets one goroutine sleep on a futex until any
// process rings it. It holds no lock, so a process may die at any point.
package shm
