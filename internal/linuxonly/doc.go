// Package linuxonly stops the build on other systems with one plain message.
// Every package that makes Linux system calls imports it, directly or not.
package linuxonly
