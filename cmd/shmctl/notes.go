package main

import (
	"fmt"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"
)

// notef writes one line to standard error, with control characters escaped.
func notef(cmd *cobra.Command, format string, args ...any) {
	cmd.PrintErrf("%s: %s\n", cmd.CommandPath(), textEscaper.escape(fmt.Sprintf(format, args...)))
}

// noteWriter turns each write, such as a log record, into a note.
type noteWriter struct{ cmd *cobra.Command }

func (w noteWriter) Write(line []byte) (int, error) {
	notef(w.cmd, "%s", strings.TrimSuffix(string(line), "\n"))
	return len(line), nil
}

// newLogger logs as notes, which carry no time.
func newLogger(cmd *cobra.Command) *slog.Logger {
	return slog.New(slog.NewTextHandler(noteWriter{cmd}, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		},
	}))
}
