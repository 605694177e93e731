package top

import (
	"cmp"
	"strings"
)

// orders are the ways to sort rows. The first is the default.
var orders = []struct {
	name    string
	compare func(a, b *Row) int
}{
	{"state", unhealthyFirst},
	{"key", func(a, b *Row) int { return strings.Compare(a.Key, b.Key) }},
	{"name", func(a, b *Row) int { return strings.Compare(a.Name, b.Name) }},
	{"rate", func(a, b *Row) int { return largestFirst(a.Rate, b.Rate) }},
	{"bandwidth", func(a, b *Row) int { return largestFirst(a.Bandwidth, b.Bandwidth) }},
	{"fill", func(a, b *Row) int { return largestFirst(a.Fill, b.Fill) }},
	{"lost", func(a, b *Row) int { return largestFirst(a.losses(), b.losses()) }},
	{"pool", func(a, b *Row) int { return largestFirst(a.PoolShare, b.PoolShare) }},
}

// OrderNames returns the names of the ways to sort. The first is the default.
func OrderNames() (names []string) {
	for _, order := range orders {
		names = append(names, order.name)
	}
	return names
}

func unhealthyFirst(a, b *Row) int {
	switch {
	case a.healthy() == b.healthy():
		return 0
	case b.healthy():
		return -1
	}
	return 1
}

// largestFirst compares two figures, and puts one that is nil last.
func largestFirst(a, b *float64) int {
	value := func(figure *float64) float64 {
		if figure == nil {
			return -1
		}
		return *figure
	}
	return cmp.Compare(value(b), value(a))
}
