package input

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

const limit = 2 * LineBufferBytes

// longest is the longest message that the limit allows.
var longest = strings.Repeat("x", limit)

// endless is a stream of zeros that never ends.
type endless struct{}

func (endless) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestALineMayReachTheLimitButNotPassIt(t *testing.T) {
	for _, tooLong := range []io.Reader{strings.NewReader(longest + "x\n"), endless{}} {
		lines := testkit.Must(NewLines(io.MultiReader(strings.NewReader(longest+"\r\n"), tooLong), limit))
		testkit.Equal(t, "length", len(bytes.Join(testkit.Must(lines.Next()), nil)), limit)
		_, err := lines.Next()
		testkit.Mentions(t, err, "line 2 is longer")
	}
}

func TestAWholeStreamMayReachTheLimitButNotPassIt(t *testing.T) {
	message := testkit.Must(ReadAll(t.Context(), strings.NewReader(longest), "it", limit))
	testkit.Equal(t, "length", len(message), limit)
	_, err := ReadAll(t.Context(), endless{}, "it", limit)
	testkit.Mentions(t, err, "it is longer")
}

func TestAFailedReadIsNotALine(t *testing.T) {
	fault := errors.New("disk on fire")
	lines := testkit.Must(NewLines(io.MultiReader(strings.NewReader("half a li"), iotest.ErrReader(fault)), limit))
	_, err := lines.Next()
	testkit.Is(t, err, fault)
}
