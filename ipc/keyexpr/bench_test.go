package keyexpr_test

import (
	"testing"

	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

const usualKey = "factory/line-7/camera/left/raw"

var usualExprs = []struct{ name, expr string }{
	{"literal", usualKey},
	{"everything", "**"},
	{"prefix", "factory/line-7/**"},
	{"one-chunk", "factory/*/camera/left/raw"},
	{"other-prefix", "office/**"},
	{"part-of-chunk", "factory/line-$*/camera/left/raw"},
	{"several", "factory/*/camera/**"},
	{"floating", "**/camera/**"},
}

func BenchmarkValidateKey(b *testing.B) {
	for _, c := range []struct{ name, key string }{
		{"5B", "a/b/c"},
		{"20B", usualKey[:20]},
		{"30B", usualKey},
		{"40B", usualKey + "/frame-001"},
		{"non-ASCII", "usine/ligne-7/caméra/gauche/0"},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := keyexpr.ValidateKey(c.key); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkMatches(b *testing.B) {
	key := string([]byte(usualKey)) // equal pointers would skip the comparison
	for _, c := range usualExprs {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			m := keyexpr.Compile(c.expr)
			for b.Loop() {
				m.Matches(key)
			}
		})
	}
}

func BenchmarkCanonize(b *testing.B) {
	for _, c := range []struct{ name, expr string }{
		{"canonical", "factory/*/camera/**"},
		{"rewritten", "factory/$*/camera/**/*"},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := keyexpr.Canonize(c.expr); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkIntersects(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		keyexpr.Intersects("factory/*/camera/**", usualKey)
	}
}

func BenchmarkIncludes(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		keyexpr.Includes("factory/*/camera/**", "factory/line-$*/camera/*/raw")
	}
}
