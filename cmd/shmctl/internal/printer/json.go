package printer

import (
	"encoding/base64"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/mq"
	"github.com/samepage-ipc/samepage/ipc/tensor"
)

func (p *Printer) printJSON(s ipc.Sample) error {
	fields := prefixFields{
		key:      s.Key(),
		encoding: s.Encoding(),
		source:   s.Source(),
		kind:     s.Kind(),
		priority: s.Priority(),
	}
	p.writePrefix(fields, p.jsonPrefix)

	counters := append(p.out.AvailableBuffer(), `,"sequence":`...)
	counters = strconv.AppendUint(counters, s.Sequence(), 10)
	counters = append(counters, `,"missed":`...)
	counters = strconv.AppendUint(counters, s.Missed(), 10)
	_, _ = p.out.Write(counters)
	if s.Redelivered() {
		_, _ = p.out.WriteString(`,"redelivered":true`)
	}

	if s.Encoding() == tensor.Encoding {
		return p.printTensorJSON(s)
	}
	p.writeJSONBytes(`,"payload`, s.Payload())
	if attachment := s.Attachment(); attachment != nil {
		p.writeJSONBytes(`,"attachment`, attachment)
	}
	_, err := p.out.WriteString("}\n")
	return err
}

// jsonPrefix opens a sample's object. The source is a string, because many readers of
// JSON round large numbers.
func (p *Printer) jsonPrefix(fields prefixFields) string {
	topicMember := ""
	if p.topics {
		topic := strings.ToValidUTF8(mq.Topic(fields.key), "\uFFFD")
		topicMember = `,"topic":"` + render.EscapeJSON(topic) + `"`
	}
	return `{"key":"` + render.EscapeJSON(fields.key) + `"` + topicMember +
		`,"kind":"` + fields.kind.String() + `"` +
		`,"encoding":"` + render.EscapeJSON(fields.encoding) + `"` +
		`,"priority":` + strconv.Itoa(fields.priority) +
		`,"source":"` + strconv.FormatUint(uint64(fields.source), 16) + `"`
}

// writeJSONBytes writes a member whose value is bytes. opening is the member as far as
// the end of its name. A value that is not UTF-8 is written in base64, and "_base64" is
// added to the name.
func (p *Printer) writeJSONBytes(opening string, value []byte) {
	_, _ = p.out.WriteString(opening)
	if utf8.Valid(value) {
		_, _ = p.out.WriteString(`":"`)
		render.WriteEscapedJSON(p.out, value)
	} else {
		_, _ = p.out.WriteString(`_base64":"`)
		encoder := base64.NewEncoder(base64.StdEncoding, p.out)
		_, _ = encoder.Write(value)
		_ = encoder.Close()
	}
	_ = p.out.WriteByte('"')
}
