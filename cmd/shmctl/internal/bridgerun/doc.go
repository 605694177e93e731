// Package bridgerun runs a bridge as the whole work of a process, for "shmctl bridge",
// and tells the user of its losses and disconnections. Package bridge carries the samples.
package bridgerun
