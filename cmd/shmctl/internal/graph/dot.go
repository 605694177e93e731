package graph

import (
	"strings"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/describe"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
)

// WriteDOT writes the graph in the language of Graphviz.
func (g *Graph) WriteDOT(page *render.Page) {
	page.WriteString("digraph samepage {\n  rankdir=LR;\n  node [shape=box];\n")
	for i, session := range g.Sessions {
		page.Verbatimf("  subgraph cluster_%d {\n    label=\"%s\";\n", i, quoteDOT(session.label()))
		for _, node := range session.Nodes {
			style := ""
			if node.Role == describe.RoleSubscriber {
				style += ", style=rounded"
			}
			if node.State != describe.StateOK {
				style += ", color=red, fontcolor=red"
			}
			page.Verbatimf("    n%v [label=\"%s\"%s];\n", node.ID, node.label(quoteDOT, `\n`), style)
		}
		page.WriteString("  }\n")
	}
	for _, edge := range g.Edges {
		page.Verbatimf("  n%v -> n%v;\n", edge.From, edge.To)
	}
	page.WriteString("}\n")
}

var dotReplacer = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")

// quoteDOT escapes the text of a label, in which Graphviz would expand backslash
// escapes and HTML entities.
func quoteDOT(text string) string { return dotReplacer.Replace(render.Escape(text)) }
