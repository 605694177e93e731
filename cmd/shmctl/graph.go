package main

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/ipc/inspect"
)

func newGraphCommand() *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use:   "graph [KEYEXPR]",
		Short: "Draw who publishes to whom, as Graphviz DOT or Mermaid",
		Long: `Print a graph with a box for each session, a node for each publisher and
subscriber, and an arrow for each pair that matches. Nodes that are blocked,
slow, hoarding or not responding say so, in red.`,
		Example: `  shmctl graph | dot -Tsvg > domain.svg
  shmctl graph 'camera/**' --format mermaid`,
	}
	l := newLooker(cmd).withJSON()
	cmd.Flags().StringVar(&format, "format", "dot", "the `language`: dot or mermaid")
	cmd.MarkFlagsMutuallyExclusive("format", "json")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions([]string{"dot", "mermaid"}, cobra.ShellCompDirectiveNoFileComp)))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		write := map[string]func(*graph, *bytes.Buffer){"dot": (*graph).writeDOT, "mermaid": (*graph).writeMermaid}[format]
		if write == nil {
			return usagef("--format is %q, and must be dot or mermaid", format)
		}
		snapshot, err := l.look(cmd.Context())
		if err != nil {
			return err
		}
		g := newGraph(snapshot)
		return l.print(g, func(out *bytes.Buffer) { write(g, out) })
	}
	return cmd
}

type graph struct {
	Sessions []graphSession `json:"sessions"`
	Edges    []graphEdge    `json:"edges"`
}

type graphSession struct {
	inspect.Session
	Nodes []graphNode `json:"nodes"`
}

type graphNode struct {
	ID    inspect.ID `json:"id"`
	Role  string     `json:"role"`
	Key   string     `json:"key"`
	Queue string     `json:"queue,omitempty"`
	State string     `json:"state"`
}

type graphEdge struct {
	From inspect.ID `json:"from"`
	To   inspect.ID `json:"to"`
}

func newGraph(s *inspect.Snapshot) *graph {
	g := &graph{[]graphSession{}, []graphEdge{}}
	nodes := map[string][]graphNode{}
	for i := range s.Publishers {
		p := &s.Publishers[i]
		nodes[p.Session] = append(nodes[p.Session], graphNode{p.ID, "pub", publisherKey(p), "", stateOf(publisherConditions(p))})
	}
	for i := range s.Subscribers {
		sub := &s.Subscribers[i]
		nodes[sub.Session] = append(nodes[sub.Session], graphNode{sub.ID, "sub", subscriberKeys(sub), queueName(sub), stateOf(subscriberConditions(sub))})
	}
	for _, session := range s.Sessions {
		if own := nodes[session.Session]; own != nil {
			g.Sessions = append(g.Sessions, graphSession{session, own})
		}
	}
	for p, sub := range s.Pairs() {
		g.Edges = append(g.Edges, graphEdge{p.ID, sub.ID})
	}
	return g
}

func (s graphSession) label() string { return fmt.Sprintf("%s (pid %d)", s.Name, s.PID) }

// label quotes each line, and joins them with a break.
func (n graphNode) label(quote func(string) string, lineBreak string) string {
	label := quote(n.Role + " " + n.Key)
	if n.Queue != "" {
		label += lineBreak + quote(n.Queue)
	}
	if n.State != stateOK {
		label += lineBreak + quote(n.State)
	}
	return label
}

// Graphviz expands backslash escapes and entities in a label.
var dotReplacer = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")

func quoteDOT(text string) string { return dotReplacer.Replace(textEscaper.escape(text)) }

func (g *graph) writeDOT(out *bytes.Buffer) {
	out.WriteString("digraph samepage {\n  rankdir=LR;\n  node [shape=box];\n")
	for i, session := range g.Sessions {
		fmt.Fprintf(out, "  subgraph cluster_%d {\n    label=\"%s\";\n", i, quoteDOT(session.label()))
		for _, n := range session.Nodes {
			style := ""
			if n.Role == "sub" {
				style += ", style=rounded"
			}
			if n.State != stateOK {
				style += ", color=red, fontcolor=red"
			}
			fmt.Fprintf(out, "    n%v [label=\"%s\"%s];\n", n.ID, n.label(quoteDOT, `\n`), style)
		}
		out.WriteString("  }\n")
	}
	for _, e := range g.Edges {
		fmt.Fprintf(out, "  n%v -> n%v;\n", e.From, e.To)
	}
	out.WriteString("}\n")
}

// quoteMermaid writes nearly all punctuation as entity codes, since a label may
// be read as HTML, Markdown, a formula, an icon or a directive.
func quoteMermaid(text string) string {
	var quoted strings.Builder
	for _, r := range textEscaper.escape(text) {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" /(),", r) {
			quoted.WriteRune(r)
		} else {
			fmt.Fprintf(&quoted, "#%d;", r)
		}
	}
	return quoted.String()
}

func (g *graph) writeMermaid(out *bytes.Buffer) {
	out.WriteString("flowchart LR\n  classDef amiss stroke:red,color:red\n")
	for i, session := range g.Sessions {
		fmt.Fprintf(out, "  subgraph s%d [\"%s\"]\n", i, quoteMermaid(session.label()))
		for _, n := range session.Nodes {
			shape := `n%v["%s"]`
			if n.Role == "sub" {
				shape = `n%v("%s")`
			}
			if n.State != stateOK {
				shape += ":::amiss"
			}
			fmt.Fprintf(out, "    "+shape+"\n", n.ID, n.label(quoteMermaid, "<br>"))
		}
		out.WriteString("  end\n")
	}
	for _, e := range g.Edges {
		fmt.Fprintf(out, "  n%v --> n%v\n", e.From, e.To)
	}
}
