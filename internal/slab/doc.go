// Package slab lends out buffers from one piece of memory, usually the bytes of
// an [github.com/samepage-ipc/samepage/shm.Segment].
//
// The owner takes a [Loan], fills it, and either discards it or shares it.
// Sharing turns the loan into a counted [Buffer], whose offset can be sent to
// other processes; the memory is lent again once the count reaches zero. The
// slice from [Loan.Bytes] may be written until the loan is shared or discarded.
//
// All bookkeeping is on the owner's heap and the pool never touches the memory,
// so no reader can corrupt it and a crash leaves nothing to repair. A Pool is
// not safe for concurrent use, though distinct loans may be filled at once.
//
// Memory is kept in blocks of up to 64 equal units. Loans are cut from a block one
// after another, and the counts of any [Set] of a block's buffers change at the
// cost of one. In a pool from [New], a block is a page that serves all sizes up to
// 4 KiB, or else the pages of one larger buffer. The lowest empty pages are used
// first, so sparse memory grows only as far as it must. In a pool from [NewFixed],
// a block is 64 slots.
//
// A pool from [New] has only its memory, where scattered buffers can keep out a large loan. One
// from an [Arena] serves any loan that fits its budget, and gives unused pages back to the system.
//
// Buffers are aligned to 64 bytes, and from 4 KiB up to 4 KiB, relative to the
// start of the memory. Lending allocates only while the number of blocks or loans
// in use is at a new peak.
package slab
