// Package latency does the work of "shmctl bench". It times samepage between two pinned
// processes, beside what the machine itself can do.
//
// [Run] starts two workers: the driver, which keeps the time, and the echo. Each is bound
// to its CPU before its Go runtime starts, as taskset would do it. The caller only waits
// for them, so nothing that it does is measured. They coordinate through a control block
// in shared memory.
//
// A subject is one thing to time, and becomes one row of the [Report]. It has a loop for
// each worker. The driver times those loops in slices of about 1.5 ms, and goes through
// all the subjects in each round.
//
// The floor is half a round trip through two cache lines, each written by one worker and
// polled by the other. On a virtual machine it can change tenfold within a second, so it
// is timed before and after every slice. A slice counts towards a band of floors only if
// those two agree.
//
// A clock read costs a good part of the floor. Means and ratios therefore come from
// slices that are timed only at their ends, and percentiles from other slices, which read
// the clock once per round trip.
//
// To add a subject, write a function that returns each worker's loop, and list it in
// subjects.go.
package latency
