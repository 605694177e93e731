// Package rpc is request and reply over package ipc. Requests and replies are
// loans, so neither is copied.
//
// [Serve] answers a key with a [Handler], and a [Client] calls it. Calls run
// concurrently, and the servers of one key share them. A call's deadline and
// cancellation reach its handler, and the handler's error or panic comes back as
// an [*Error].
//
// A call runs at most once. With [ErrNoServer] it has not run. With
// [ErrServerDied] it may have, and whether to repeat it is the caller's choice.
//
// Clients and servers are safe for concurrent use.
//
// # How it works
//
// Three kinds of message travel under "@rpc/", which no wildcard matches:
//
//   - A request is a job for the group of the key's servers. A server holds it until it
//     has answered, so the client's publisher learns of a death in between.
//   - Replies go to a key of the client's own, and carry the number of their call.
//   - A cancellation tells every server which of a client's calls are still wanted.
package rpc
