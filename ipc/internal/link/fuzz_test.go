package link_test

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

func encode(e link.Envelope) []byte {
	encoded := make([]byte, e.Size())
	e.Encode(encoded)
	return encoded
}

func decode(encoded []byte) (e link.Envelope, ok bool) {
	label, attachment, ok := link.SplitEnvelope(encoded)
	if ok {
		e = link.ParseLabel(string(label))
		e.Attachment = attachment
	}
	return e, ok
}

func FuzzEnvelope(f *testing.F) {
	f.Add(encode(link.Envelope{Delete: true}))
	f.Add(encode(link.Envelope{Key: "a/b", Encoding: "text", HasEncoding: true, Attachment: []byte("note")}))
	f.Add(encode(link.Envelope{Attachment: []byte{}}))
	f.Add(bytes.Repeat([]byte{0xff}, 16))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		e, ok := decode(encoded)
		if !ok {
			return
		}
		if e.Size() > len(encoded) || cap(e.Attachment) != len(e.Attachment) {
			t.Fatalf("%+v reaches beyond its place in %d bytes", e, len(encoded))
		}
		if again, _ := decode(encode(e)); !reflect.DeepEqual(again, e) {
			t.Fatalf("%+v came back as %+v", e, again)
		}
	})
}
