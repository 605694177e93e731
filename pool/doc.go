// Package pool lends out buffers from one piece of memory, usually the bytes of
// an [github.com/samepage-ipc/samepage/shm.Segment].
//
// The owner takes a [Loan], fills it, and either discards it or shares it.
// Sharing turns the loan into a counted buffer (see [Buffers]), whose offset can be sent to
// other processes; the memory is lent again once the count reaches zero. The
// slice from [Loan.Bytes] may be written until the loan is shared or discarded.
//
// All bookkeeping is on the owner's heap and the pool never touches the memory,
// so no reader can corrupt it and a crash leaves nothing to repair. A Pool is
// not safe for concurrent use, though distinct loans may be filled at once.
//
// A pool from [New] serves any size up to its budget. Sizes up to 2 KiB share
// slabs of one 4 KiB page, by size class; larger ones take a run of pages. Empty
// pages serve any size and the lowest are used first, so sparse
// memory grows only as far as it must. A pool from [NewFixed] has equal slots.
// Buffers are aligned to 64 bytes, and from 4 KiB up to 4 KiB, relative to the
// start of the memory. Lending allocates only while the number of slabs in use
// is at a new peak.
package pool
