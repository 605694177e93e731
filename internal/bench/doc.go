// Package bench times samepage between two pinned processes, beside what the
// machine itself can do.
//
// [Run] starts a driver, which keeps the time, and an echo. Each is bound to
// its CPU before its Go runtime starts, as taskset would do it. The caller only
// waits for them, so nothing that it does is measured.
//
// The floor is half a round trip through two cache lines, each written by one
// process and spun on by the other. On a virtual machine it can change tenfold
// within a second, so subjects run in short slices with the floor timed on both
// sides. A slice counts towards a band of floors only if those two agree.
//
// A clock read costs a good part of the floor. Means and ratios therefore come
// from slices that are timed only at their ends, and percentiles from other
// slices, which read the clock once per round trip.
//
// To add a subject, write a function that returns each side's loop, and list
// it in subjects.go.
package bench
