// Package fence says whether a GPU stream has finished writing a slot.
//
// The fences lie in host memory that the producer and all consumers can write. A
// consumer can therefore let its own streams past a dead producer's fence with two
// stores, and no call into a driver that may be waiting for those very streams.
//
// A [Table] has a record for each slot, and a [Fence] is one write of one slot. [Liveness] tells
// consumers when to abandon a table, and [Poll] is how the host waits for a fence.
package fence
