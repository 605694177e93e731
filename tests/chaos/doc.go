// Package chaos kills, stops and restarts publishers and subscribers at random,
// and has an oracle judge all that the subscribers get:
//
//	go test ./tests/chaos -v -kills 10000 -seed 7 -timeout 0
//
// TestJobs does the same to the members of a group, through as many jobs as -jobs says.
//
// The seed fixes every choice: who is signalled, how, after what pause, and how each
// process is configured. Where a signal lands is up to the scheduler.
package chaos
