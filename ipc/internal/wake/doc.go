// Package wake is how sessions get each other's attention, and how their goroutines wait for it.
//
// Each session has a [Control] block in a file that its peers map. A peer that has changed a link
// raises a flag there for the publisher or subscriber concerned. One that has sent a link or
// changed a declaration advances the session's generation. Either then rings the bell, a futex.
//
// Each publisher and subscriber has a [Waiter], which reads those words and has the one way to
// wait: spin for a moment, then ask peers for a flag, look once more, and sleep. A session's [Hub]
// lets any number of goroutines sleep on its one bell.
//
// The control block also has what peers must share without a link: a [TicketCounter] that orders
// a subscriber's publishers, a [MissCounter] for each Ring, and the session's heartbeat.
package wake
