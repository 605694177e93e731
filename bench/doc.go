// Package bench holds the Go benchmarks of packages ipc, mq and typed:
//
//	go test ./bench -run '^$' -bench . -benchtime 200ms
//
// Unless a benchmark says otherwise, one operation publishes a message, receives
// it in another session and releases it, all on one goroutine. That measures the
// library's own work; "shmctl bench" measures latency between processes.
//
// A machine's speed can change during a run, so most benchmarks alternate with a
// baseline in slices of about a millisecond. They report the medians over those
// slices: ns/op, base-ns/op and their ratio. The baseline is a plain Put of the
// same size, unless they name another. "allocs" counts the subject's allocations
// in one operation.
package bench
