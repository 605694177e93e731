package main

import (
	"bytes"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/ipc/inspect"
	"github.com/samepage-ipc/samepage/shm"
)

func newInspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect KEYEXPR|FILE",
		Short: "Show the pools and lanes behind a key, or a segment's header",
		Long: `Show each publisher that KEYEXPR meets: its pool's budget, resident bytes and
slabs, who loans, queues or holds how much of it, and each lane's cursors.

An argument that starts with /, ./ or ../ is a FILE, a named segment whose header
is shown. So is any other that names a regular file and meets no publisher. Give
an mq topic as its key, without the first slash.`,
		Example: `  shmctl inspect camera/left
  shmctl inspect '**' --json | jq '.publishers[] | {key, resident: .pool.resident}'
  shmctl inspect /dev/shm/my-segment`,
	}
	l := newLooker(cmd).withJSON()
	cmd.Args = func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return usagef("no KEYEXPR or FILE given; '**' matches every key")
		case len(args) == 1 && isPath(args[0]):
			return l.check(nil)
		}
		return l.check(args)
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if isPath(prefix) {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return completeKeys(cmd, args, prefix)
	}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if isPath(args[0]) {
			return inspectFile(l, args[0])
		}
		return inspectKeys(l, args[0])
	}
	return cmd
}

func isPath(arg string) bool {
	return strings.HasPrefix(arg, "/") || strings.HasPrefix(arg, "./") || strings.HasPrefix(arg, "../")
}

func inspectFile(l *looker, path string) error {
	d, err := shm.Describe(path)
	if err != nil {
		return err
	}
	value := map[string]any{"path": path, "format": d.Name, "version": d.Version, "size": d.Size, "resident": d.Resident}
	return l.print(value, func(out *bytes.Buffer) {
		writeLinef(out, "segment   %s", path)
		writeLinef(out, "format    %s", d.Name)
		writeLinef(out, "version   %d", d.Version)
		writeLinef(out, "size      %s (%d bytes)", byteSize(d.Size), d.Size)
		writeLinef(out, "resident  %s, with the header", byteSize(d.Resident))
	})
}

func inspectKeys(l *looker, arg string) error {
	s, err := l.look(l.cmd.Context())
	if err != nil {
		return err
	}
	if len(s.Publishers) == 0 {
		if info, err := os.Stat(arg); err == nil && info.Mode().IsRegular() {
			return inspectFile(l, arg)
		} else if len(s.Subscribers) == 0 {
			return fmt.Errorf("no publisher or subscriber in %s meets %q; 'shmctl ls' lists them all", s.Dir, arg)
		}
	}
	return l.print(s, func(out *bytes.Buffer) {
		for i := range s.Publishers {
			writePublisher(out, &s.Publishers[i])
		}
		writeSubscribers(out, s)
	})
}

func writePublisher(out *bytes.Buffer, p *inspect.Publisher) {
	startParagraph(out)
	writeLinef(out, "%s", publisherKey(p))
	writeLinef(out, "  publisher  %v, source %v", p.Owner, p.ID)
	if p.Blocked() {
		writeLinef(out, "  state      blocked: it %s", waitsFor(p))
	} else {
		writeLinef(out, "  state      %s", stateOf(publisherConditions(p)))
	}
	if !p.Responding() {
		return
	}
	if p.Encoding != "" {
		writeLinef(out, "  encoding   %s", p.Encoding)
	}
	pool, kind := &p.Pool, "budget"
	if pool.Fixed {
		kind = "in fixed slots"
	}
	writeLinef(out, "  published  %s, %s", counted(int(p.Published), "sample"), byteSize(int(p.PublishedBytes)))
	writeLinef(out, "  pool       %s %s, %s resident, %s in use", byteSize(pool.Budget), kind, byteSize(pool.Resident), byteSize(pool.InUse))
	writeLinef(out, "  its own    %s in %s, %s in history", byteSize(pool.Loaned), counted(pool.Loans, "loan"), byteSize(pool.History))

	for _, g := range p.Groups {
		name := g.Name
		if name == p.RequireGroup {
			name += " (required)"
		}
		writeLinef(out, "  group      %s: %s, %d to redeliver, %d redelivered, %d dropped",
			name, counted(g.Members, "member"), g.Orphaned, g.Redelivered, g.Dropped)
	}

	classes := newTable(">SIZE CLASS", ">SLABS", ">BUFFERS", ">IN USE")
	for _, c := range pool.Classes {
		classes.add(fmt.Sprintf("%d B", c.Size), c.Slabs, c.Buffers, c.InUse)
	}
	classes.write(out, "  ")

	for _, l := range p.Links {
		startParagraph(out)
		writeLinef(out, "  link to %s", l.Who)
		writeLinef(out, "    %s; %d queued (%s), %d held (%s)", l.State, l.Queued, byteSize(l.QueuedBytes), l.Held, byteSize(l.HeldBytes))
		writeLanes(out, l.Lanes)
	}
}

// writeLanes only counts the empty ones, if there are many.
func writeLanes(out *bytes.Buffer, lanes []inspect.Lane) {
	const few = 8
	hidden := 0
	for _, lane := range lanes {
		if len(lanes) > few && lane.Unread() == 0 && lane.Blocked == 0 {
			hidden++
			continue
		}
		writeLinef(out, "    lane of priority %d: %s, capacity %d, head %d, tail %d, %s",
			lane.Priority, lane.Kind, lane.Capacity, lane.Head, lane.Tail, laneState(lane))
	}
	if hidden > 0 {
		writeLinef(out, "    %s", counted(hidden, "empty lane"))
	}
}

func laneState(l inspect.Lane) string {
	switch {
	case l.Blocked > 0:
		return "blocking " + counted(l.Blocked, "call")
	case l.Unread() == 0:
		return "empty"
	case l.Unread() >= l.Capacity:
		return "full"
	}
	return fmt.Sprintf("%d unread", l.Unread())
}
