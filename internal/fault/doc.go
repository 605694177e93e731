// Package fault names the steps at which tests kill or stop a process.
//
// A point is a call of [At] with a literal name, "activity/step", that is used
// nowhere else. Without the build tag "faults" it compiles to nothing. Even so
// the call counts against a function's inlining budget, so hot code guards it:
//
//	if fault.Enabled {
//		fault.At("publish/committed")
//	}
//
// The tests in tests/faults find the points in the source, and fail unless one
// of their scenarios reaches each.
package fault
