// Package fanin is the inside of a subscriber. It merges the links from all its publishers into
// one stream, and keeps track of the samples that the user holds.
//
// Nothing here blocks, and every call needs the subscriber's gate unless it says otherwise. Package
// ipc takes the gate and does the waiting, and package discovery brings the links.
//
// Nothing that a publisher writes is trusted. Each sample is checked against the bounds of its
// pool, and a publisher that fails a check is cut off.
//
// # Parts
//
// A [Queue] takes and releases samples, with the help of these:
//
//	Links       the link from each publisher, from its arrival to its retirement
//	merger      which lane has the next sample, by priority and then by ticket
//	Cursor      the open run, whose further samples take the fast path
//	holdings    the samples that the user holds, and their records
//	poolMapper  maps as much of a pool as the next sample needs
//	obstacles   the links and lanes that cannot be mapped
//	topicCache  decodes each key and encoding once
//	Ends        the publishers that have gone, until the user is told
//	Jobs        what a member of a group tells its publishers
//	Lag         how far the subscriber is behind its publisher
//
// # How a link arrives
//
// In package discovery, acceptor.receive reads the link from its connection and maps it (link.Accept), and
// Subscription.attach passes it to [Links.Attach]. Its lanes come later, each with a flag (Links.refresh).
//
// # The path of a sample
//
// The publisher has pushed an entry to a lane; see package link. If the sample is the first of its
// run, [Queue.Take] receives it:
//
//  1. merger.next chooses the lane, whose front is a copy of its oldest entry and run header.
//  2. checkLimits enforces the holding limit, and poolMapper.mapFront maps the payload if need be.
//  3. [link.LaneReader.Take] removes the entry, and the front is checked against the pool's bounds.
//  4. holdings.record makes a [HeldRun], and the [Sample] is a handle on one bit of that.
//  5. openRun points the [Cursor] at the rest of the run, if there may be more.
//
// The run's further samples skip all that. ipc.Subscriber.Recv reads [Cursor.Front], and calls
// [Cursor.Advance] and [Cursor.Hold], which sets another bit of the same record. Anything out of
// the ordinary goes back to Take, which first calls closeRun to add the run to the queue's counts.
//
// To release a sample of the open run, [Cursor.Release] clears its bit in the record and sets it
// in the lane's last return. [Queue.Release] handles every other case, and ends in sendReturn. The
// publisher reads the return, and can lend the buffer again.
//
// # Sleeping and waking
//
//  1. Take says Empty. ipc.Subscriber.receive spins for a moment, and then calls wake.Waiter.SleepUntil.
//  2. That calls [Queue.Arm], takes once more, and sleeps on the session's bell (wake.Hub.sleep).
//  3. After its next push the publisher finds the link armed (link.Sender.Signal). It raises the
//     subscriber's flag and rings the bell (wake.Control.Flag), and wake.Hub.onRing ends the sleep.
//  4. Take sees the entry, but says Behind, since a flag could also mean a new lane with an earlier sample.
//     [Queue.CatchUp] lowers the flag and refreshes the link, and the next Take delivers the sample.
//
// # The path of a job
//
// A member of a group receives a job as it would any sample. Releasing the job tells the publisher
// that it is done, and [Jobs.Report] tells it any other outcome. A member that dies tells it
// nothing, and none of this package runs. The kernel closes the link's connection, and the
// publisher (package fanout) finds from the link which jobs were not returned. It sends those to
// other members with [link.FlagRedelivered], which holdings.record copies to the sample. Only the
// jobs that had been taken from their lane count the death toward MaxDeaths.
//
// # The end of a link
//
// A publisher that ends or closes stores its state and raises a flag, which [Queue.CatchUp] takes.
// One that dies only hangs up, and discovery calls [Links.HangUp]. Either way the link is finished.
// Once its last sample has been taken, Links.retire removes it and adds to the [Ends]. It stays
// mapped until the last of its samples has been released.
package fanin
