//go:build !faults

package fault

// Enabled reports whether fault points are compiled in.
const Enabled = false

// At marks a point.
func At(string) {}
