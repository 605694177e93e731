// Package slab is the allocator behind publishers and package pool. It lends out buffers
// from one piece of memory, and counts the references to them.
//
// The owner takes a [Loan], fills it, and either discards it or shares it. Sharing turns the
// loan into a counted [Buffer], whose memory is lent again once the count reaches zero.
//
// All bookkeeping is on the owner's heap and the pool never touches the memory, so no reader can
// corrupt it and a crash leaves nothing to repair. Nothing here is safe for concurrent use, though
// distinct loans may be filled at once. Lending allocates only while the number of blocks or
// loans in use is at a new peak.
//
// # Blocks
//
// A [Pool] keeps its memory in blocks of up to 64 equal units, so that one word has a bit for each
// unit. A block is one of three things:
//
//   - a page of 64-byte units, which serves every size up to 4 KiB;
//   - the pages of one larger buffer, as a single unit;
//   - in a pool from [NewFixed], 64 slots.
//
// A hole is a stretch of free units in a block. The pool has one hole open, and cuts loans from it
// one after another, as a bump allocator does. Those loans form a [Row]. The reference counts of any
// [Set] of one block's buffers change at the cost of one.
//
// Buffers are aligned to 64 bytes, and from 4 KiB up to 4 KiB, relative to the start of the memory.
//
// # Arenas
//
// Pools that are not fixed take their pages from an [Arena], lowest first, so sparse memory grows
// only as far as it must. A pool from [New] has an arena of just its own size, where scattered buffers
// can keep out a large loan. An arena of [ArenaSize] serves any loan that fits a pool's budget,
// and gives unused pages back to the system.
package slab
