// Package situations runs package ipc in hard surroundings: shortages, other users,
// containers, deleted files and thousands of peers.
//
// Every session is in a child process, which carries out the commands that a test
// sends it. The usual commands are in commands_test.go, and each other file adds
// those that only it needs.
package situations
