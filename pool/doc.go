// Package pool lends out buffers from one piece of memory, usually the bytes of
// an [github.com/samepage-ipc/samepage/shm.Segment].
//
// The owner takes a [Loan], fills it, and then discards or shares it. Sharing turns the
// loan into a [Buffer] with a reference count. Its offset and length are all that another
// process needs to read it. The memory is lent again once the count reaches zero.
//
// A pool from [New] serves any size, and uses its lowest free pages first, so sparse memory
// grows only as far as it must. Buffers never move, so scattered ones can keep out a large loan.
// A pool from [NewFixed] has equal slots, and serves a loan whenever one is free.
//
// All bookkeeping is on the owner's heap, and the pool never touches the memory. So no reader
// can corrupt a pool, and a crash leaves nothing to repair. Lending allocates only while the
// number of loans or buffers is at a new peak.
//
// A pool, its loans and its buffers are not safe for concurrent use, except that distinct
// loans may be filled at the same time.
package pool
