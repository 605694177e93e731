package keyexpr

import "strings"

// Canonize returns the canonical spelling of expr, or an error that wraps
// [ErrInvalid] if it has none. If expr is already canonical, it is returned
// without allocating.
func Canonize(expr string) (string, error) {
	canonical, f := canonize(expr)
	if f != "" {
		return "", invalid(expr, f)
	}
	return canonical, nil
}

// canonize is Canonize for callers that would throw the error away.
func canonize(expr string) (string, flaw) {
	switch s := parse(expr); {
	case s.flaw != "":
		return "", s.flaw
	case s.canonical:
		return expr, ""
	}
	return rewrite(expr), ""
}

// rewrite builds the canonical spelling of a flawless expression.
func rewrite(expr string) string {
	var out strings.Builder
	out.Grow(len(expr))
	write := func(chunk string) {
		if out.Len() > 0 {
			out.WriteByte('/')
		}
		out.WriteString(chunk)
	}
	owed := false // a "**" is held back until its run of "*" and "**" ends
	for expr != "" {
		var chunk string
		chunk, expr = cutChunk(expr)
		for strings.Contains(chunk, anyText+anyText) {
			chunk = strings.ReplaceAll(chunk, anyText+anyText, anyText)
		}
		switch chunk {
		case anyChunks:
			owed = true
		case oneChunk, anyText:
			write(oneChunk)
		default:
			if owed {
				write(anyChunks)
				owed = false
			}
			write(chunk)
		}
	}
	if owed {
		write(anyChunks)
	}
	return out.String()
}
