// Package argument holds the checks of callers' arguments that several packages make, so that
// the same mistake matches the same errors everywhere.
package argument

import (
	"fmt"

	"github.com/samepage-ipc/samepage/ipc/internal/errs"
)

// ErrNilContext is returned by a method that is given a nil context, whether or not it would have waited.
var ErrNilContext = fmt.Errorf("%w: the context is nil; pass context.Background() to wait without end", errs.ErrInvalid)

// CheckRange returns an ErrInvalid that names a setting, unless its value is in range. For a value
// that is too high, the error also matches ErrLimit.
func CheckRange(name string, value, low, high int) error {
	if low <= value && value <= high {
		return nil
	}
	err := fmt.Errorf("%w: %s is %d, and must be between %d and %d", errs.ErrInvalid, name, value, low, high)
	if value > high {
		return OverLimit(err)
	}
	return err
}

// OverLimit makes an ErrInvalid match ErrLimit too, which marks a limit that will never pass.
func OverLimit(invalid error) error { return errs.Also(invalid, errs.ErrLimit) }
