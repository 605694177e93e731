// Package link is the shared memory that joins one publisher to one subscriber, and its two ends.
//
// The publisher's end is a [Sender] and the subscriber's a [Receiver]. A link is a header and one
// lane for each priority in use. Payloads are not in it: they stay in the publisher's pool, which
// the subscriber maps read-only. Each lane has three parts:
//
//	LaneWriter                                           LaneReader
//	  Append ────────► queue of entries (ring or FIFO) ─►  Peek, Take
//	  NextRunHeader ─► array of run headers ────────────►  Peek
//	  NextReturn ◄──── queue of returns ◄────────────────  Return
//
// An [Entry] is one sample, in 8 bytes. A run is consecutive samples from one block of the pool,
// and its [RunHeader] has all that they share. A [Return] names buffers that the subscriber has
// finished with. docs/format.md lists every byte and ordering.
//
// # Making a link
//
// [Connect] creates the link, and sends its descriptors with a [Hello] over a new connection.
// [Accept] maps them. The publisher need not wait for that: it calls [Sender.AddLane] and starts to
// push, and the subscriber finds each lane with [Receiver.NextLane].
//
// # The path of a sample
//
//  1. The publisher has written the payload in its pool. If the sample starts a run, it fills in
//     the header that [LaneWriter.NextRunHeader] returns.
//  2. [LaneWriter.Append] pushes the entry. If the subscriber has called [Receiver.Arm], as it does
//     before it sleeps, [Sender.Signal] raises a flag in its control block and so wakes it.
//  3. [LaneReader.Peek] copies the entry and its header, and [LaneReader.Take] removes the entry.
//  4. The user releases the sample, and [LaneReader.Return] queues the name of its buffer. If the
//     publisher has called [Sender.Arm] to wait for room, [Receiver.Signal] wakes it.
//  5. [LaneWriter.NextReturn] gives the publisher that name, and it can lend the buffer again.
//
// # Ending
//
// Each end announces a [State] with Finish. The connection carries no samples, and stays open so
// that each end learns when the other has gone: a hang-up in the state Open is a death.
//
// When a member of a group dies, its publisher sorts out its jobs from the link alone.
// [LaneWriter.NextReturn] gives those that were finished, and [LaneWriter.Unread] those that were
// never taken. Any other job that was sent on the link was held by the member as it died.
//
// Neither end trusts what the other writes, and neither is safe for concurrent use.
package link
