package bridge

import (
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

// Streams store stamps, so bridges of different releases must agree on these.
func TestStampFormatIsStable(t *testing.T) {
	flow := flowID{origin: 0x0102030405060708, birth: 0x1112131415161718}
	lastPart := part{offset: 200, size: 201, encodingBytes: 2, attachmentField: 3}
	for text, s := range map[string]stamp{
		"AQEBCAcGBQQDAgEYFxYVFBMSEawC":        {flow: flow, event: eventAlive, flags: flagNoProxy, number: 300},
		"AQIECAcGBQQDAgEYFxYVFBMSEQA":         {flow: flow, event: eventEnded, flags: flagRepeat},
		"AQMICAcGBQQDAgEYFxYVFBMSEQA":         {flow: flow, event: eventClosed, flags: flagReplyStamps},
		"AQACCAcGBQQDAgEYFxYVFBMSEQHIAckBAgM": {flow: flow, event: eventSample, flags: flagTentative, number: 1, part: lastPart},
	} {
		testkit.Equal(t, "text", s.String(), text)
		testkit.Equal(t, "stamp", testkit.Must(parseStamp(text, 1)), s)
	}
}

func FuzzStamp(f *testing.F) {
	f.Add((&stamp{flow: flowID{1, 2}, event: eventEnded, number: 300}).String(), 0)
	f.Add((&stamp{flags: flagNoProxy, part: part{4, 100, 2, 3}}).String(), 5)
	f.Fuzz(func(t *testing.T, text string, dataBytes int) {
		dataBytes &= 1<<30 - 1
		if s, err := parseStamp(text, dataBytes); err == nil {
			testkit.Equal(t, "stamp", testkit.Must(parseStamp(s.String(), dataBytes)), s)
		}
	})
}

func FuzzEnvelope(f *testing.F) {
	f.Add("delete", "7", "text/plain%20", ":aGk=:")
	f.Add("", "", "", "::")
	f.Fuzz(func(t *testing.T, kind, priority, encoding, attachment string) {
		e, err := parseEnvelope(nats.Header{
			headerKind:       {kind},
			headerPriority:   {priority},
			headerEncoding:   {encoding},
			headerAttachment: {attachment},
		})
		if err == nil && !sameEnvelope(testkit.Must(parseEnvelope(e.header())), e) {
			t.Fatalf("%+v changed on the way", e)
		}
	})
}
