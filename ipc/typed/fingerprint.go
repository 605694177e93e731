package typed

import (
	"fmt"
	"io"
	"reflect"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/samepage-ipc/samepage/internal/plain"
	"github.com/samepage-ipc/samepage/ipc"
)

// An encoding reads "go-type/<16 hexadecimal digits>;<type name>". Its tag, the
// part before the semicolon, decides compatibility; the name is for people.
const (
	scheme       = "go-type/"
	tagLen       = len(scheme) + 16
	maxNameRunes = 256 // an unnamed struct prints all of its fields
)

// Encoding returns the encoding that a [Publisher] of T gives its samples, or
// [ipc.ErrInvalid] if T cannot live in shared memory. With it, plain ipc can
// publish to a [Subscriber] of T.
func Encoding[T any]() (string, error) {
	t := reflect.TypeFor[T]()
	if err := plain.Check(t); err != nil {
		return "", fmt.Errorf("%w: %w", ipc.ErrInvalid, err)
	}
	if t.Size() == 0 {
		return "", fmt.Errorf("%w: %s has no size; give it a field, or publish an empty payload with package ipc", ipc.ErrInvalid, t)
	}
	hash := xxhash.New()
	writeLayout(hash, t)
	return fmt.Sprintf("%s%016x;%.*s", scheme, hash.Sum64(), maxNameRunes, t), nil
}

// writeLayout writes the description of a type that is hashed into its fingerprint. The text is
// part of the format: after a change, old and new programs would refuse each other's samples.
func writeLayout(w io.Writer, t reflect.Type) {
	_, _ = fmt.Fprintf(w, "%s:%d(", t.Kind(), t.Size())
	switch t.Kind() {
	case reflect.Array:
		_, _ = fmt.Fprintf(w, "%d ", t.Len())
		writeLayout(w, t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			_, _ = fmt.Fprintf(w, "%s@%d ", field.Name, field.Offset)
			writeLayout(w, field.Type)
		}
	}
	_, _ = io.WriteString(w, ")")
}

// describe names the type behind an encoding. It gives the fingerprint too, since
// two versions of one program have the same name for different layouts.
func describe(encoding string) string {
	if tag, name, ok := strings.Cut(encoding, ";"); ok && len(tag) == tagLen && strings.HasPrefix(tag, scheme) {
		return fmt.Sprintf("%s (layout %s)", name, tag[len(scheme):])
	}
	return fmt.Sprintf("untyped bytes (encoding %q)", encoding)
}

// sameLayout reports whether a peer's encoding has the fingerprint of ours, which [Encoding] returned.
func sameLayout(theirs, ours string) bool {
	return len(theirs) >= tagLen && theirs[:tagLen] == ours[:tagLen]
}
