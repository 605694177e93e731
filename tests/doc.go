// Package tests checks package ipc from outside, through its public API and with
// real child processes.
//
// Each file is named for the feature that it tests, such as queues, ends, history,
// groups or crashes. A large feature has several files that start with its name.
// Four files hold no tests:
//
//   - fixture_test.go has the private domain that each test starts with, and common steps.
//   - remote_test.go has publishers and subscribers that run in other processes.
//   - seccomp_test.go has filters that forbid system calls or make them fail.
//   - helpers_test.go has small functions that need no domain.
//
// The packages below this one put the library under stress: chaos kills processes
// at random, faults kills one at every fault point, and situations runs it in hard
// surroundings.
package tests
