// Package domain is the directory in which sessions find each other, and the files in it.
//
// Each session has a [SessionDir] there, with its declarations, its control block and its
// listening sockets. The session holds a lock on the control block's file for as long as it lives,
// so a directory whose lock is free belongs to a dead session, and anyone may sweep it away.
//
// A session writes its own declarations through its SessionDir, and reads everyone's into its
// [Catalog], which reports what has changed. An inspector, which is no session, uses [Survey].
package domain
