// Package mq is psmq's topic messaging, without its broker.
//
// A [Client] publishes on topics such as "/can/engine/rpm", and receives in one
// queue whatever matches its subscriptions, its own messages included. The
// highest priority comes first, and equal ones come in the order of publishing.
//
// # Topics
//
// A topic is one or more levels, each after a "/". A level is any bytes but NUL
// and "/", and is not empty. In a pattern, the level "+" matches one level and a
// final "*" matches one or more. Anywhere else those characters are ordinary.
//
// Topics are ipc keys in another spelling, so clients and plain publishers and
// subscribers hear each other. [Key] and [Topic] convert.
//
// # Loss
//
// A publisher waits for a full client for that client's ReplyTimeout. Then the
// client misses the new message, and the publish succeeds. [Client.Stats] counts
// every miss, and the first is logged. What was published is delivered even if
// its sender then exits or crashes.
//
// # Errors
//
// An error matches both a sentinel of package ipc and, where psmq has one, a
// [syscall.Errno]:
//
//	EINVAL     ErrInvalid     a nil client or context, or a bad priority or Config
//	EINVAL     ErrInvalidKey  an empty topic or pattern
//	ENOBUFS    ErrTooLarge    a message or pattern over MaxMessage
//	EBADMSG    ErrInvalidKey  a topic or pattern that breaks the rules above
//	EBADF      ErrClosed      a client that is closed or was never opened
//	ENOENT     ErrInvalid     no such subscription
//	ETIMEDOUT  ErrEmpty       nothing for TryReceive
//
// Whatever matches ErrInvalidKey also matches ErrInvalid. A topic that is too long
// to be a key matches ENOBUFS, ErrTooLarge and ErrInvalidKey. Unsubscribing from a
// malformed pattern matches ENOENT and ErrInvalidKey.
//
// A client is safe for concurrent use. A received payload is the caller's own.
package mq
