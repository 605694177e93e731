package render

import (
	"fmt"
	"strings"
)

// Unknown stands for a figure that is not known, or does not apply.
const Unknown = "-"

// Count returns a number with its noun, such as "1 sample" or "2 samples".
func Count[N int | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Bytes returns a size with a binary prefix, such as "64 B" or "1.5 MiB".
func Bytes(n int) string {
	digits, prefix := scale(float64(n), 1024)
	if prefix == "" {
		return digits + " B"
	}
	return digits + " " + strings.ToUpper(prefix) + "iB"
}

// Decimal returns a number with a decimal prefix, such as "7" or "99.9k".
func Decimal(x float64) string {
	digits, prefix := scale(x, 1000)
	return digits + prefix
}

// scale divides x by base until it fits in four characters, and returns those with the
// prefix that makes up for the division.
func scale(x, base float64) (digits, prefix string) {
	for _, next := range []string{"k", "M", "G", "T"} {
		if x < 999.5 {
			break
		}
		x /= base
		prefix = next
	}
	if x < 99.95 {
		return strings.TrimSuffix(fmt.Sprintf("%.1f", x), ".0"), prefix
	}
	return fmt.Sprintf("%.0f", x), prefix
}
