// Package fanout is the inside of a publisher: it lends memory, and hands each sample to the
// subscribers that match.
//
// Every call needs the publisher's gate unless it says otherwise. Nothing here waits for room: package
// ipc takes the gate, calls in, and sleeps when a call cannot go on. The only waits are to learn whether
// a Ring's session is stopped, as a link is made or the publisher closes, and last at most
// wake.StalledAfter.
//
// Nothing that a subscriber writes is trusted. A return is checked against the ledger and a cursor
// against the lane, and a subscriber that fails a check is cut off.
//
// # Parts
//
// A [Fanout] holds one of each part. A part's struct lists the other parts that it calls.
//
//	memory        sampleStore    the pools, and the metadata of samples that may be sent again
//	              Lender         finds memory for loans, if need be with the evictor
//	              Shortages      says who holds the memory when there is none
//	              Decay          gives idle pages back to the kernel
//	subscribers   Targets        the subscribers that match, and the making of their links
//	              Links          each link's lanes, and its ledger of samples not yet returned
//	              UnlinkedRings  the Rings that have to do without a link
//	sending       Dictionary     numbers each topic
//	              Router         finds the lanes and groups that a topic goes to
//	              Writer         pushes samples to lanes, in runs
//	              Backlog        the samples that wait for room in some lane
//	              Flushes        what each call of Flush still waits for
//	groups        Groups         each group, with its members and its queues
//	              balancer       chooses the member that gets a job
//	              Redeliverer    sends a job again if it comes back unfinished
//	              dropLog        counts and reports the jobs that are lost
//	history       history        the last few samples of each key
//	              replayer       sends them to a new subscriber
//	              Searches       finds those that an added key expression is owed
//
// # How a link comes to exist
//
// Package discovery calls [Targets.Apply] when the publisher is declared, and whenever it finds a new
// subscriber. Targets.makeLink then calls Links.open, and so [Config].SendLink, which is discovery's
// Publication.sendLink. Only the publisher behind Session.Put waits for its first sample to do so. A new link
// has no lanes: the first publish at each priority adds one (Links.laneFor), and raises the subscriber's flag.
//
// # One sample, from Loan to Release
//
//  1. Publisher.Loan cuts the loan from the pool's open hole, with [slab.Pool.Cut]. When that is used
//     up it calls [Lender.Loan], which may reclaim returns, touch new pages or evict from Rings.
//  2. Publisher.Publish finds no open run for the sample, and takes its slow path. [Router.Route] returns
//     the sample's lanes. [Writer.Send] checks that they all have room (selectLanes), numbers the
//     sample (number), writes a run's header to each lane (writeRunHeaders), pushes the entry (push), and
//     wakes the subscribers that sleep (signal).
//  3. The run stays open. The samples that follow from the same block take the fast path,
//     [Writer.Add] and [Lane.Append], which push one entry to each lane. Each push is followed by
//     [Writer.Signal], with its barrier, until the link has become unfenced. After that it is the only work.
//  4. When the run closes, Writer.chargeLedgers enters its samples in the ledger of each link. Each ledger
//     then has one reference to each payload.
//  5. The subscriber reads the payload in place. Its Sample.Release puts a return in the lane's return queue.
//  6. Once 32 KiB have gone out, or memory is short, Links.reclaim reads the returns. Links.settle takes
//     each off the ledger, and sampleStore.release frees a payload with its last reference.
//
// If some lane has no room at step 2, [Backlog.Begin] makes the sample a [Delivery] instead. The caller
// waits, and calls [Backlog.Advance], which pushes it to each lane as room comes (Writer.sendTo).
//
// # One job, through a worker's death
//
// A job is a sample as one group gets it. A member of a group is an ordinary subscriber with an
// ordinary link, but a route does not name its lane. It names the group's groupQueue for that priority.
//
//  1. Writer.selectLanes asks balancer.assign for the lane of the least loaded member. The sample goes
//     out as above, and the store keeps its sampleMeta, which is all that it takes to send it again.
//  2. The member receives the job and dies. A death moves no generation and raises no flag, but the kernel
//     closes the connection. The session's background goroutine runs the handler that discovery's
//     Publication.dialAndSend gave it, which calls [Links.HandleEvent], and so Links.disconnect.
//  3. That calls Redeliverer.takeBackJobs. Links.reclaimUnread settles what the member had released, and
//     requeues what it had not read. What is left in the ledger it died holding, so Redeliverer.retry counts
//     a failure against each such job. At [Config].MaxDeaths the job goes to the dropLog.
//  4. Otherwise Redeliverer.requeue makes the job an orphan. It waits in the groupQueue, ahead of newer
//     samples, and the group's own ledger keeps its payload.
//  5. Links.disconnect goes on to call [Backlog.Advance], and so Redeliverer.redeliver. That gives each orphan
//     to a member that has room (balancer.choose, Writer.sendTo), marked as redelivered, whether or not
//     the dead member had read it. Then the dead link's ledger is settled.
//  6. The member's removal has also started a goroutine of the publisher's, which calls [Redeliverer.Step]
//     at each flag for as long as there is work. It sends the orphans that found no room in step 5, so the
//     user need make no call, and drops those that have no member left.
package fanout
