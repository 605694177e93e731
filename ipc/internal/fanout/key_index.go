package fanout

import (
	"slices"

	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// keyIndex finds the targets that match one of a wildcard publisher's keys.
type keyIndex struct {
	exact    map[string][]*Target // by their expressions without wildcards
	patterns []pattern
}

// pattern is one target's expression with wildcards.
type pattern struct {
	matcher *keyexpr.Matcher
	target  *Target
}

func (x *keyIndex) add(t *Target, expr string, matcher *keyexpr.Matcher) {
	if keyexpr.IsConcrete(expr) {
		x.exact[expr] = append(x.exact[expr], t)
	} else {
		x.patterns = append(x.patterns, pattern{matcher, t})
	}
}

func (x *keyIndex) removeExact(t *Target, key string) {
	rest := slices.DeleteFunc(x.exact[key], func(other *Target) bool { return other == t })
	if len(rest) > 0 {
		x.exact[key] = rest
	} else {
		delete(x.exact, key)
	}
}

func (x *keyIndex) removePattern(matcher *keyexpr.Matcher) {
	x.patterns = slices.DeleteFunc(x.patterns, func(p pattern) bool { return p.matcher == matcher })
}

func (x *keyIndex) removePatternsOf(t *Target) {
	x.patterns = slices.DeleteFunc(x.patterns, func(p pattern) bool { return p.target == t })
}

// appendMatching appends the targets that match a key. It marks each with the lookup's number, so as to list it only once.
func (x *keyIndex) appendMatching(to []*Target, key string, lookup uint64) []*Target {
	for _, t := range x.exact[key] {
		t.matchedIn = lookup
		to = append(to, t)
	}
	for _, p := range x.patterns {
		if p.target.matchedIn != lookup && p.matcher.Matches(key) {
			p.target.matchedIn = lookup
			to = append(to, p.target)
		}
	}
	return to
}
