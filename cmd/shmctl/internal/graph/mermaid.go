package graph

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/describe"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
)

// WriteMermaid writes the graph as a Mermaid flowchart.
func (g *Graph) WriteMermaid(page *render.Page) {
	page.WriteString("flowchart LR\n  classDef amiss stroke:red,color:red\n")
	for i, session := range g.Sessions {
		page.Verbatimf("  subgraph s%d [\"%s\"]\n", i, quoteMermaid(session.label()))
		for _, node := range session.Nodes {
			label := node.label(quoteMermaid, "<br>")
			shape := `["` + label + `"]`
			if node.Role == describe.RoleSubscriber {
				shape = `("` + label + `")`
			}
			if node.State != describe.StateOK {
				shape += ":::amiss"
			}
			page.Verbatimf("    n%v%s\n", node.ID, shape)
		}
		page.WriteString("  end\n")
	}
	for _, edge := range g.Edges {
		page.Verbatimf("  n%v --> n%v\n", edge.From, edge.To)
	}
}

// quoteMermaid escapes the text of a label. It writes nearly all punctuation as entity
// codes, because a label may be read as HTML, Markdown, a formula, an icon or a directive.
func quoteMermaid(text string) string {
	var quoted strings.Builder
	for _, r := range render.Escape(text) {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" /(),", r) {
			quoted.WriteRune(r)
		} else {
			fmt.Fprintf(&quoted, "#%d;", r)
		}
	}
	return quoted.String()
}
