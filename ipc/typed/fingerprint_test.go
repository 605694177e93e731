package typed_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc/typed"
)

// tag returns the part of a type's encoding that stands for its layout.
func tag[T any]() string {
	tag, _, _ := strings.Cut(testkit.Must(typed.Encoding[T]()), ";")
	return tag
}

func TestEveryPartOfTheLayoutCounts(t *testing.T) {
	seen := map[string]int{}
	for i, tag := range []string{
		tag[struct{ A, B int32 }](), tag[struct{ B, A int32 }](), tag[struct{ A, C int32 }](),
		tag[struct{ A, B uint32 }](), tag[struct{ A, B float32 }](), tag[struct{ A, B int64 }](),
		tag[struct{ A, B, _ int32 }](), tag[struct{ A struct{ B int32 } }](), tag[struct{ A struct{ B uint32 } }](),
		tag[[2]int32](), tag[[2]uint32](), tag[[2][3]int32](), tag[[3][2]int32](), tag[int32](), tag[[1]int32](),
	} {
		if j, ok := seen[tag]; ok {
			t.Errorf("types %d and %d share %s", j, i, tag)
		}
		seen[tag] = i
	}
}

func TestTypeNamesAndTagsDoNotCount(t *testing.T) {
	type metres float64
	type other struct {
		X, Y metres `json:"-"`
	}
	testkit.Equal(t, "tag", tag[other](), tag[point]())
}

func TestEncodingIsStable(t *testing.T) {
	want := fmt.Sprintf("go-type/%016x;typed_test.point", xxhash.Sum64String("struct:16(X@0 float64:8()Y@8 float64:8())"))
	testkit.Equal(t, "encoding", testkit.Must(typed.Encoding[point]()), want)
}
