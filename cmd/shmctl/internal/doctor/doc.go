// Package doctor does the work of "shmctl doctor".
//
// [Run] makes its checks in order: the kernel and the limits (machine.go), the domain's
// directory (directory.go), a round trip in a temporary domain (roundtrip.go), and then
// the live sessions and endpoints (domain.go). Each check adds findings to a [Diagnosis].
//
// The domain is judged from two snapshots. What is stuck or losing samples between them
// is a [Problem], and what is only busy, or is over, is a [Note].
package doctor
