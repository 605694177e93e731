// Package call does the work of "shmctl call": it sends one request to an rpc server,
// and prints the replies as they come.
package call
