// Package interrupt lets a command end after a signal, even if it is blocked in a read
// or a write that no context can cancel.
//
// The signal arrives as the end of a context. Input stops at once ([Call], [Reader]).
// Work that is under way, such as output, gets a grace period in which to finish
// ([WithGrace], [GraceWriter]).
package interrupt
