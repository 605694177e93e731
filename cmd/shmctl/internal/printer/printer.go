package printer

import (
	"bufio"
	"context"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/interrupt"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/mq"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

const bufferBytes = 64 << 10

// A Format is a way to print samples.
type Format int

// The formats.
const (
	Text    Format = iota // "key: payload" on a line, escaped
	JSON                  // one object on a line
	Escaped               // the payload on a line, escaped
	Raw                   // the payload's bytes with nothing between; on a terminal, as Escaped
)

// Config says where and how to print.
type Config struct {
	Output io.Writer
	Format Format
	Topics bool // show keys as mq topics
}

// A Printer writes samples to a buffered output.
type Printer struct {
	out    *bufio.Writer
	print  func(ipc.Sample) error
	topics bool

	// Consecutive samples mostly start their lines alike, so the latest prefix is kept,
	// already escaped, with the fields that it was made from.
	prefix       string
	prefixFields prefixFields
}

// prefixFields are the fields of a sample that a line's prefix shows.
type prefixFields struct {
	key      string
	encoding string
	source   ipc.Source
	kind     ipc.Kind
	priority int
}

// New returns a printer. Once ctx has ended, its output has a grace period in which to
// be read, and then its methods return [interrupt.ErrOutputStuck].
func New(ctx context.Context, config Config) *Printer {
	p := &Printer{
		out:    bufio.NewWriterSize(interrupt.GraceWriter(ctx, config.Output), bufferBytes),
		topics: config.Topics,
	}
	switch config.Format {
	case Text:
		p.print = p.printText
	case JSON:
		p.print = p.printJSON
	case Escaped:
		p.print = p.printEscaped
	case Raw:
		if isTerminal(config.Output) {
			p.print = awaitingTensors(ctx, p.printEscaped)
		} else {
			p.print = awaitingTensors(ctx, p.printRaw)
		}
	}
	return p
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Print adds a sample to the output. It does not release the sample.
func (p *Printer) Print(s ipc.Sample) error { return p.print(s) }

// Flush writes out all that has been printed.
func (p *Printer) Flush() error { return p.out.Flush() }

func (p *Printer) printRaw(s ipc.Sample) error {
	_, err := p.out.Write(s.Payload())
	return err
}

func (p *Printer) printEscaped(s ipc.Sample) error {
	render.WriteEscaped(p.out, s.Payload())
	return p.out.WriteByte('\n')
}

func (p *Printer) printText(s ipc.Sample) error {
	p.writePrefix(prefixFields{key: s.Key(), kind: s.Kind()}, p.textPrefix)
	if s.Encoding() == tensor.Encoding {
		return p.printTensorText(s)
	}
	return p.printEscaped(s)
}

func (p *Printer) textPrefix(fields prefixFields) string {
	key := fields.key
	if p.topics {
		key = mq.Topic(key)
	}
	if fields.kind == ipc.KindDelete {
		return render.Escape(key) + " (deleted)"
	}
	return render.Escape(key) + ": "
}

// writePrefix starts a line. It calls format only if the fields differ from those of the line before.
func (p *Printer) writePrefix(fields prefixFields, format func(prefixFields) string) {
	if fields != p.prefixFields {
		p.prefixFields = fields
		p.prefix = format(fields)
	}
	_, _ = p.out.WriteString(p.prefix)
}
