package bridge

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/samepage-ipc/samepage/ipc"
)

const (
	headerStamp      = "Samepage"
	headerKey        = "Samepage-Key"
	headerKind       = "Samepage-Kind"
	headerPriority   = "Samepage-Priority"
	headerEncoding   = "Samepage-Encoding"
	headerAttachment = "Samepage-Attachment"
)

// envelope is all of a sample but its key and payload. It travels in headers, or if
// it is too long for those, partly at the start of the body.
type envelope struct {
	kind       ipc.Kind
	priority   int
	encoding   string
	attachment []byte // nil for none
}

// header returns as headers the fields that differ from their defaults, or nil if none does.
func (e *envelope) header() nats.Header {
	if e.kind == ipc.KindPut && e.priority == 0 && e.encoding == "" && e.attachment == nil {
		return nil
	}
	h := nats.Header{}
	if e.kind == ipc.KindDelete {
		h.Set(headerKind, "delete")
	}
	if e.priority != 0 {
		h.Set(headerPriority, strconv.Itoa(e.priority))
	}
	if e.encoding != "" {
		h.Set(headerEncoding, escape(e.encoding, ""))
	}
	if e.attachment != nil { // the colons keep an empty one from being an empty header
		h.Set(headerAttachment, ":"+base64.StdEncoding.EncodeToString(e.attachment)+":")
	}
	return h
}

// parseEnvelope undoes envelope.header, and checks each field against ipc's limits.
func parseEnvelope(h nats.Header) (e envelope, err error) {
	switch kind := h.Get(headerKind); kind {
	case "", "put":
	case "delete":
		e.kind = ipc.KindDelete
	default:
		return e, fmt.Errorf("its %s is %.40q, not put or delete", headerKind, kind)
	}
	if text := h.Get(headerPriority); text != "" {
		e.priority, err = strconv.Atoi(text)
		if err != nil || e.priority < 0 || e.priority > ipc.MaxPriority {
			return e, fmt.Errorf("its %s is %.40q, not 0 to %d", headerPriority, text, ipc.MaxPriority)
		}
	}
	e.encoding, err = url.PathUnescape(h.Get(headerEncoding))
	if err != nil || len(e.encoding) > ipc.MaxEncoding {
		return e, fmt.Errorf("its %s has a bad %% escape, or over %d bytes", headerEncoding, ipc.MaxEncoding)
	}
	if text := h.Get(headerAttachment); text != "" {
		e.attachment, err = base64.StdEncoding.DecodeString(strings.Trim(text, ":"))
		if err != nil || len(e.attachment) > ipc.MaxAttachment {
			return e, fmt.Errorf("its %s is not base64, or has over %d bytes", headerAttachment, ipc.MaxAttachment)
		}
	}
	return e, nil
}

// headerBytes returns what h takes on the wire, where it counts toward max_payload.
func headerBytes(h nats.Header) (n int) {
	if h == nil { // even an empty range has a cost
		return 0
	}
	for name, values := range h {
		n += len(name) + len(": \r\n") + len(values[0])
	}
	return n
}
