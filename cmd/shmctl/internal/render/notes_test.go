package render

import (
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

func TestLogRecordsAreEscaped(t *testing.T) {
	var output strings.Builder
	notes := Notes{Command: "shmctl", Output: &output}
	notes.Logger().Warn("cut off", "peer", "a\x7fb", "key", "\u202e\x1b")
	testkit.Equal(t, "note", output.String(), `shmctl: level=WARN msg="cut off" peer=a\x7fb key="\u202e\x1b"`+"\n")
}
