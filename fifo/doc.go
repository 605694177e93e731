// Package fifo is a lossless queue in shared memory, from one producer to one
// consumer. When it is full the producer waits, on a futex.
//
// One process formats the memory with [Init], usually the bytes of an
// [github.com/samepage-ipc/samepage/shm.Segment]. Each side then attaches its
// end. Entries are values of any type without pointers. An end is used by one
// goroutine at a time, and not after its memory is unmapped.
//
// [Producer.Push] and [Consumer.Pop] move one entry. To move several for the
// price of one atomic instruction, use [Producer.Stage] with [Producer.Commit],
// and [Consumer.Peek] with [Consumer.Take]. Nothing allocates, and nothing
// enters the kernel unless the other end is asleep.
//
// There is no lock, so either process may die at any instruction. A commit is
// whole or absent, and a new end carries on where the dead one stopped. The
// queue cannot tell that its peer has died: bound each wait with a context, or
// use package ipc, which can. Whatever the peer writes into the memory, this end
// stays within it.
package fifo
