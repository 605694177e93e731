// Package faults kills a real process at every fault point, and stops one there:
//
//	go test -tags faults ./tests/faults
//	go test -tags faults ./tests/faults -points link/ -visits 5
//
// A scenario is a script for the victim, a child process. It is first run unharmed,
// to learn which points it reaches, and then twice for each of those: once with
// SIGKILL and once with SIGSTOP. The survivors, which are sessions in the test's own
// process, and their checks are the same for all.
//
// To cover a new feature, mark its steps with fault.At and, unless an existing
// script reaches them, declare another scenario in any file here. A script must
// reach its points whatever the timing, and must finish even if other samples
// come and go while it is stopped.
package faults
