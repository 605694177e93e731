// Package ipc is zero-copy publish/subscribe between processes on one Linux
// machine, with no daemon.
//
// A process opens a [Session] on a domain, which is a directory. In it, it
// declares a [Publisher] for a key or a [Subscriber] to a key expression (see
// package [github.com/samepage-ipc/samepage/ipc/keyexpr]). The publisher takes a
// [Loan] of shared memory, fills it and publishes it. Each subscriber receives
// a [Sample] that points at those very bytes, and releases it when done.
//
// # Delivery
//
// Start order does not matter: a publish that begins after
// [Session.DeclareSubscriber] has returned reaches that subscriber, is counted
// there as missed, or returns an error, even if the subscriber's process is
// stopped. A [Ring] drops its oldest sample and never holds up a publisher; a
// [FIFO] loses nothing and makes the publisher wait. If one publish returned
// before another began, whichever processes they were in, subscribers get them
// in that order unless the second has the higher priority.
//
// # Lifetimes
//
// The slice from [Loan.Bytes] is valid until the loan is published or discarded.
// The slice from [Sample.Payload] is read-only, and is valid and unchanging until
// [Sample.Release], whoever closes or crashes meanwhile. Every sample must be
// released. Sessions, publishers and subscribers may be closed in any order.
//
// # Checking lifetimes
//
// A slice that is kept too long shows another message's bytes, or changes a
// published one. With SAMEPAGE_CHECK=1 in a process's environment, any use of a
// loan's, payload's or attachment's slice after its end faults instead, and the
// traceback starts at that line. The mode is for tests: it makes system calls for
// every sample. It covers 16,384 slices in use at once, and the last 8,192 that ended.
//
// # Crashes
//
// A process may be killed at any instruction. Its peers learn of it from the
// kernel, take back what it held and carry on; what it had published is still
// delivered. A process that is only stopped is never taken for dead.
//
// # Concurrency
//
// Every handle is safe for concurrent use unless it was declared Exclusive, and
// every wait ends with its context or with Close. While samples flow, nothing
// allocates and nothing enters the kernel, except to wake a peer that sleeps.
package ipc
