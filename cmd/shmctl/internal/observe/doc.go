// Package observe takes snapshots of a domain for the commands that report on one.
//
// An [Observer] takes them. Rates and stalls show only between two snapshots, so
// [Observer.SnapshotTwice] takes a pair, and an [Index] finds an endpoint of the later
// one in the earlier.
package observe
