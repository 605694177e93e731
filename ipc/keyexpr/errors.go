package keyexpr

import (
	"fmt"
	"strconv"
	"unicode/utf8"

	"github.com/samepage-ipc/samepage/ipc/internal/errs"
)

// ErrInvalid is wrapped by every error of this package.
// Package ipc exports it as ErrInvalidKey, and it also matches ipc.ErrInvalid.
var ErrInvalid = errs.ErrInvalidKey

// A flaw is the cause and remedy of a syntax error.
type flaw string

const (
	flawEmpty      flaw = `it is empty; give at least one chunk, as in "robot/pose"`
	flawTooLong    flaw = `it is longer than 4096 bytes; shorten it`
	flawEncoding   flaw = `it is not valid UTF-8; encode binary data as text, such as hex`
	flawLeading    flaw = `it starts with "/"; remove that slash`
	flawTrailing   flaw = `it ends with "/"; remove that slash, or end with "/**" to match all below`
	flawEmptyChunk flaw = `"//" makes an empty chunk; remove one slash`
	flawReserved   flaw = `"#" and "?" are reserved; remove or replace them`
	flawDollar     flaw = `"$" may only start the wildcard "$*"; remove or replace it`
	flawStar       flaw = `"*" and "**" must be whole chunks; write "$*" to match part of a chunk`
	flawWild       flaw = `it has a wildcard where one concrete key is needed; spell out every chunk`
)

func invalid(expr string, f flaw) error {
	return fmt.Errorf("%w %s: %s", ErrInvalid, quote(expr), f)
}

func notCanonical(expr string) error {
	return invalid(expr, flaw("it is not canonical; write "+quote(rewrite(expr))+" or use keyexpr.Canonize"))
}

// quote returns a quoted copy of expr, cut short if it would swamp a message.
// Handing fmt the original would move every caller's key to the heap.
func quote(expr string) string {
	const maxQuoted = 128
	if len(expr) <= maxQuoted {
		return strconv.Quote(expr)
	}
	end := maxQuoted
	for end > maxQuoted-utf8.UTFMax && !utf8.RuneStart(expr[end]) {
		end--
	}
	return fmt.Sprintf("%s... (%d bytes)", strconv.Quote(expr[:end]), len(expr))
}
