package keyexpr_test

import (
	"flag"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

var (
	seed   = flag.Uint64("keyexpr.seed", 1, "picks the expressions of the property tests")
	sample = flag.Int("keyexpr.sample", 120, "expressions drawn from each universe")
)

// A universe has keys long and varied enough to tell its expressions apart.
// "z" occurs in no expression, so it stands for all other text.
type universe struct {
	name        string
	exprs, keys []string
}

func universes() []universe {
	words := strings.Fields
	return []universe{
		{"verbatim", sequences(words("a @v * **"), 5, "/"), sequences(words("a @v z"), 8, "/")},
		{"two names", sequences(words("a b * **"), 5, "/"), sequences(words("a b z"), 8, "/")},
		{"long", sequences(words("a * **"), 7, "/"), sequences(words("a z"), 12, "/")},
		{
			"one chunk",
			// Collapsing "$*$*" renames a verbatim chunk, which the oracle cannot know.
			slices.DeleteFunc(sequences(words("a b @ $*"), 4, ""), func(s string) bool {
				return s[0] == '@' && strings.Contains(s, "$")
			}),
			sequences(words("a b @ z"), 6, ""),
		},
		{
			"mixed",
			sequences(words("ab a$* $*b $*$* @a$* * **"), 3, "/"),
			sequences(words("ab az zb azb z @a$*"), 5, "/"),
		},
	}
}

func TestAgainstEnumeratedKeys(t *testing.T) {
	for _, u := range universes() {
		t.Run(u.name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(*seed, 0))
			random.Shuffle(len(u.exprs), func(i, j int) { u.exprs[i], u.exprs[j] = u.exprs[j], u.exprs[i] })
			exprs := u.exprs[:min(*sample, len(u.exprs))]
			sets := matchingKeys(t, exprs, u.keys)
			var common big.Int
			for i, a := range exprs {
				for j, b := range exprs {
					common.And(&sets[i], &sets[j])
					if want := common.Sign() != 0; keyexpr.Intersects(a, b) != want {
						t.Fatalf("Intersects(%q, %q) = %v, want %v", a, b, !want, want)
					}
					if want := common.Cmp(&sets[j]) == 0; keyexpr.Includes(a, b) != want {
						t.Fatalf("Includes(%q, %q) = %v, want %v", a, b, !want, want)
					}
				}
			}
		})
	}
}

// matchingKeys returns the set of keys that the oracle matches with each
// expression, having checked that its Matcher and its canonical form agree.
func matchingKeys(t *testing.T, exprs, keys []string) []big.Int {
	t.Helper()
	keyChunks := make([][]string, len(keys))
	for k, key := range keys {
		keyChunks[k] = chunks(key)
	}
	sets := make([]big.Int, len(exprs))
	for i, expr := range exprs {
		canonical := checkSyntax(t, expr)
		spelled, rewritten, m := chunks(expr), chunks(canonical), keyexpr.Compile(canonical)
		for k, key := range keys {
			want := oracleMatches(spelled, keyChunks[k])
			if canonical != expr && oracleMatches(rewritten, keyChunks[k]) != want {
				t.Fatalf("%q and its canonical form %q disagree on %q", expr, canonical, key)
			}
			if m.Matches(key) != want {
				t.Fatalf("Compile(%q).Matches(%q) = %v, want %v", canonical, key, !want, want)
			}
			if want {
				sets[i].SetBit(&sets[i], k, 1)
			}
		}
	}
	return sets
}

func TestSyntaxOfEveryShortString(t *testing.T) {
	for _, expr := range sequences(strings.Fields("a @ / * $ $*"), 6, "") {
		checkSyntax(t, expr)
	}
}

// Keys are validated a word at a time, so position and length both matter.
func TestSyntaxOfEveryByteAtEveryOffset(t *testing.T) {
	inserts := []string{"//", "/.", "/0", "é", "$*", "/*/"}
	for b := range 256 {
		inserts = append(inserts, string([]byte{byte(b)}))
	}
	for _, length := range []int{6, 7, 8, 13, 14, 15, 22} {
		key := strings.Repeat("k", length)
		for at := range length + 1 {
			for _, insert := range inserts {
				checkSyntax(t, key[:at]+insert+key[at:])
			}
		}
	}
}
