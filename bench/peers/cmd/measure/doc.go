// Command measure runs the harnesses in build/, and writes their results as JSON.
// bench/peers/README.md describes the method, and the protocol of a harness.
//
// A subject is a harness with its settings, and a work is something that it is timed
// at. Each row of the results is measured by a pair of processes, the driver and the
// echo. A phase starts all the pairs whose rows are to be compared, and runs them one at
// a time in short slices, so that all meet the same conditions.
//
// The time of most works depends on the floor, which is half a round trip through two
// cache lines, and which can change from one slice to the next. Their slices are sorted
// into bands by the floor (banded.go). The other works are in unbanded.go.
package main
