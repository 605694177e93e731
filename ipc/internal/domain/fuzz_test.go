package domain

import (
	"bytes"
	"maps"
	"testing"

	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

// FuzzDeclarations reads a file while it grows, and checks that the changes add
// up to what one reading of it finds.
func FuzzDeclarations(f *testing.F) {
	subscriber := Declaration{Endpoint{ID: 1, Role: Subscriber, Queue: link.FIFO, Capacity: 8, MaxHeld: 8, MaxBlock: -1}, "a/*"}
	publisher := Declaration{Endpoint{ID: 2, Role: Publisher}, "a/b"}
	for _, start := range []int64{0, 200, 1 << 62} {
		text := appendLine(nil, header{Magic: magic, Version: Version, Start: start, Name: "seed"})
		if start == 200 {
			text = append(text, make([]byte, 200-len(text))...)
		}
		for _, r := range []record{{subscriber, false}, {publisher, false}, {subscriber, true}} {
			text = appendLine(text, r)
		}
		f.Add(text, uint(250))
	}
	f.Fuzz(func(t *testing.T, text []byte, cut uint) {
		var whole, growing Peer
		var changes []Change
		if whole.parse(bytes.NewReader(text), new([]Change)) != nil {
			return
		}
		_ = growing.parse(bytes.NewReader(text[:cut%uint(len(text))]), &changes) // the header may be cut short
		if err := growing.parse(bytes.NewReader(text), &changes); err != nil {
			t.Fatal(err)
		}
		sum := newDeclarationSet()
		for _, c := range changes {
			if err := c.check(); err != nil || sum[c.Role][c.Declaration] == (c.Event == Declared) {
				t.Fatalf("impossible change %+v: %v", c, err)
			}
			if c.Event == Declared {
				sum[c.Role][c.Declaration] = true
			} else {
				delete(sum[c.Role], c.Declaration)
			}
		}
		if !maps.EqualFunc(sum, whole.declarations, maps.Equal) {
			t.Fatalf("the changes add up to %v, want %v", sum, whole.declarations)
		}
	})
}
