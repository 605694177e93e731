package render

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
)

// Notes writes a command's remarks and errors, each as one escaped line that starts
// with the command's name.
type Notes struct {
	Command string    // such as "shmctl pub"
	Output  io.Writer // standard error
}

// Printf writes one note.
func (n Notes) Printf(format string, args ...any) {
	// There is nowhere left to report a failure to write.
	_, _ = fmt.Fprintf(n.Output, "%s: %s\n", n.Command, Escape(fmt.Sprintf(format, args...)))
}

// Logger returns a logger that writes each record as a note, without its time.
func (n Notes) Logger() *slog.Logger {
	dropTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	return slog.New(slog.NewTextHandler(recordWriter{n}, &slog.HandlerOptions{ReplaceAttr: dropTime}))
}

// recordWriter turns each Write, which slog makes once for a record, into a note.
type recordWriter struct{ notes Notes }

func (w recordWriter) Write(record []byte) (int, error) {
	w.notes.Printf("%s", strings.TrimSuffix(string(record), "\n"))
	return len(record), nil
}
