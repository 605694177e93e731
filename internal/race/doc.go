// Package race tells the race detector about ordering that it cannot see.
//
// The detector ignores atomics in mapped memory, so it would report heap data
// that one goroutine hands to another by way of a queue. A heap atomic beside
// each such operation restores the edge.
package race
