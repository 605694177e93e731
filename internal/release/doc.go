// Package release has stores that follow everything before them, but that a
// later load may pass. On amd64 that saves the locked instruction which package
// sync/atomic puts in every store. They pair with atomic loads.
package release
