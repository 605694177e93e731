// Package discovery connects a session's publishers and subscribers to their peers, with no daemon.
//
// A [Node] is a session's presence in its domain. Each of the session's publishers has a
// [Publication] there, and each subscriber a [Subscription]. Samples never pass through this
// package: it makes and accepts the links, and hands them to packages fanout and fanin.
//
// # Matching
//
// Whoever changes a declaration writes it and then reads everyone's, so of two that race at least
// one sees the other (models/declare.pml). A publisher acts on what it reads: it makes a link and
// sends it to the subscriber's session. A subscriber cannot make links, so it tells the publishers'
// sessions to read again. Both advance the other session's generation. Every publish and receive
// compares that counter with what it last saw, and calls [Node.CatchUp] before it goes on. A
// background goroutine does the same for a session that is idle, when a socket wakes it.
//
// Nothing is acknowledged and nothing times out, so no step needs the other process to be running.
//
// # Locks
//
// One mutex guards a node and all its parts. Exported methods take it, and the rest need it, unless
// they say otherwise. It is taken before a publisher's or subscriber's gate, never within one.
package discovery
