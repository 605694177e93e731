package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/inspect"
)

// looker is what the commands that inspect a domain have in common.
type looker struct {
	cmd     *cobra.Command
	timeout time.Duration
	keyExpr string // empty for everything
	json    bool
}

// newLooker gives a command --timeout, and an optional KEYEXPR.
func newLooker(cmd *cobra.Command) *looker {
	l := &looker{cmd: cmd}
	cmd.Flags().DurationVar(&l.timeout, "timeout", ipc.DefaultInspectTimeout, "how long sessions have to answer")
	cmd.Args = func(_ *cobra.Command, args []string) error { return l.check(args) }
	cmd.ValidArgsFunction = completeKeys
	return l
}

func (l *looker) withJSON() *looker {
	l.cmd.Flags().BoolVar(&l.json, "json", false, "print one JSON object")
	return l
}

func (l *looker) check(args []string) (err error) {
	switch {
	case l.timeout <= 0:
		return usagef("--timeout is %v, and must be above zero", l.timeout)
	case len(args) > 1:
		return usagef("too many arguments; put KEYEXPR in quotes, or the shell expands its *")
	case len(args) == 1:
		l.keyExpr, err = subscribedKeyExpr(args[0])
	}
	return err
}

// lookAtAll ignores KEYEXPR.
func (l *looker) lookAtAll(ctx context.Context) (*inspect.Snapshot, error) {
	return ipc.Inspect(ctx, ipc.InspectConfig{Dir: domainDir(l.cmd), Timeout: l.timeout})
}

func (l *looker) look(ctx context.Context) (*inspect.Snapshot, error) {
	snapshot, err := l.lookAtAll(ctx)
	if err != nil {
		return nil, err
	}
	return l.narrow(snapshot), nil
}

func (l *looker) narrow(s *inspect.Snapshot) *inspect.Snapshot {
	if l.keyExpr == "" {
		return s
	}
	return s.Select(l.keyExpr)
}

// lookTwice takes two looks that begin at least an interval apart.
func lookTwice(ctx context.Context, interval time.Duration, look func(context.Context) (*inspect.Snapshot, error)) (before, after *inspect.Snapshot, err error) {
	due := time.After(interval)
	if before, err = look(ctx); err != nil {
		return nil, nil, err
	}
	select {
	case <-due:
	case <-ctx.Done():
	}
	after, err = look(ctx)
	return before, after, err
}

// print writes value with --json, and otherwise what text writes.
func (l *looker) print(value any, text func(out *bytes.Buffer)) error {
	if l.json {
		return writeJSON(l.cmd.OutOrStdout(), value)
	}
	var out bytes.Buffer
	text(&out)
	_, err := out.WriteTo(l.cmd.OutOrStdout())
	return err
}

// encodedJSONEscaper finishes what package json has encoded on one line.
var encodedJSONEscaper = newEscaper("", appendJSONEscape)

func writeJSON(w io.Writer, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, encodedJSONEscaper.escape(string(text))+"\n")
	return err
}

// indexEndpoints serves to find, in an earlier look, the endpoints of a later one.
func indexEndpoints(s *inspect.Snapshot) (map[inspect.ID]*inspect.Publisher, map[inspect.ID]*inspect.Subscriber) {
	publishers, subscribers := map[inspect.ID]*inspect.Publisher{}, map[inspect.ID]*inspect.Subscriber{}
	for i := range s.Publishers {
		publishers[s.Publishers[i].ID] = &s.Publishers[i]
	}
	for i := range s.Subscribers {
		subscribers[s.Subscribers[i].ID] = &s.Subscribers[i]
	}
	return publishers, subscribers
}
