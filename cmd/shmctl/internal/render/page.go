package render

import (
	"bytes"
	"fmt"
)

// A Page collects a command's text, so that it can be written in one piece. The
// methods of its Buffer escape nothing.
type Page struct{ bytes.Buffer }

// Linef adds one line, which it escapes.
func (p *Page) Linef(format string, args ...any) {
	p.WriteString(Escape(fmt.Sprintf(format, args...)) + "\n")
}

// Verbatimf adds text without escaping it, for a language that has escapes of its own.
func (p *Page) Verbatimf(format string, args ...any) { fmt.Fprintf(&p.Buffer, format, args...) }

// StartParagraph adds an empty line, unless the page is still empty.
func (p *Page) StartParagraph() {
	if p.Len() > 0 {
		p.WriteString("\n")
	}
}

// AddTable adds a table as a paragraph, with indent before each line. It adds nothing
// for a table that has only its heading.
func (p *Page) AddTable(t *Table, indent string) {
	const gap = 2
	if len(t.rows) == 1 {
		return
	}
	p.StartParagraph()
	for row := range t.rows {
		p.WriteString(indent + t.Line(row, gap) + "\n")
	}
}
