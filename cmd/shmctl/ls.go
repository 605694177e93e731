package main

import (
	"bytes"

	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/ipc/inspect"
)

func newLsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ls [KEYEXPR]",
		Short: "List sessions, publishers and subscribers",
		Long: `List the domain's live sessions, publishers and subscribers, or those whose keys
meet KEYEXPR. The last lines say who holds up each blocked or starved publisher.

A stopped process is listed as not responding, with what it has declared. Its
subscribers' waiting and held samples are then those that publishers report.`,
		Example: `  shmctl ls
  shmctl ls 'camera/**'
  shmctl ls --json | jq '.subscribers[] | select(.slow or .hoarding) | .pid'`,
	}
	l := newLooker(cmd).withJSON()
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		snapshot, err := l.look(cmd.Context())
		if err != nil {
			return err
		}
		if len(snapshot.Sessions) == 0 && !l.json {
			notef(cmd, "nothing to list in %s", snapshot.Dir)
		}
		return l.print(snapshot, func(out *bytes.Buffer) { writeListing(out, snapshot) })
	}
	return cmd
}

func writeListing(out *bytes.Buffer, s *inspect.Snapshot) {
	sessions := newTable("SESSION", ">PID", "STATE")
	for _, session := range s.Sessions {
		state := string(session.State)
		if session.Problem != "" {
			state += ": " + session.Problem
		}
		sessions.add(session.Name, session.PID, state)
	}
	sessions.write(out, "")

	publishers := newTable("PUBLISHER", ">PID", "KEY", ">LINKS", ">PUBLISHED", ">IN USE", ">BUDGET", "STATE")
	for i := range s.Publishers {
		p := &s.Publishers[i]
		e := &p.Endpoint
		publishers.add(p.Name, p.PID, publisherKey(p), ifKnown(e, len(p.Links)), ifKnown(e, p.Published),
			ifKnown(e, byteSize(p.Pool.InUse)), ifKnown(e, byteSize(p.Pool.Budget)), stateOf(publisherConditions(p)))
	}
	publishers.write(out, "")
	writeSubscribers(out, s)

	var blocked bytes.Buffer
	for i := range s.Publishers {
		p := &s.Publishers[i]
		if p.Blocked() {
			writeLinef(&blocked, "blocked: %s %s", describePublisher(p), waitsFor(p))
		}
		if p.Refused.Ongoing {
			writeLinef(&blocked, "starved: %s %s", describePublisher(p), refusedLoans(p))
		}
	}
	if blocked.Len() > 0 {
		startParagraph(out)
		out.Write(blocked.Bytes())
	}
}

func writeSubscribers(out *bytes.Buffer, s *inspect.Snapshot) {
	t := newTable("SUBSCRIBER", ">PID", "KEY", "QUEUE", ">WAITING", ">HELD", ">MISSED", "STATE")
	for i := range s.Subscribers {
		sub := &s.Subscribers[i]
		t.add(sub.Name, sub.PID, subscriberKeys(sub), queueName(sub), sub.Waiting, sub.Held,
			ifKnown(&sub.Endpoint, sub.Missed), stateOf(subscriberConditions(sub)))
	}
	t.write(out, "")
}
