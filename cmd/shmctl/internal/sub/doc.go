// Package sub does the work of "shmctl sub".
//
// [Run] declares a subscriber, and a receiver prints its samples until the count is
// reached or the streams end. A signal or the timeout does not stop the receiver at
// once. Publishers count the queued samples as delivered, so it takes no new ones,
// prints those, and only then stops. Meanwhile a goroutine reports any losses.
package sub
