package main

import (
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestVerifyRejectsAWrongFrame(t *testing.T) {
	for want, spoil := range map[string]func(frame []byte) []byte{
		"frame 1 has wrong pixels in row 1079": func(frame []byte) []byte { frame[frameBytes-1] ^= 1; return frame },
		"frame 1 has wrong pixels in row 0":    func(frame []byte) []byte { draw(frame, 2); return frame },
		"frame 1 has 100 bytes":                func(frame []byte) []byte { return frame[:100] },
	} {
		frame := make([]byte, frameBytes)
		draw(frame, 1)
		testkit.OK(t, checkPixels(frame, 1))
		err := inSession(t.TempDir()+"/domain", func(session *ipc.Session) error {
			verdict := make(chan error)
			go func() { verdict <- verify(session) }()
			pub := testkit.Must(session.DeclarePublisher(key, ipc.PublisherConfig{}))
			testkit.OK(t, pub.WaitSubscribers(testkit.Context(t), 1))
			testkit.Must(pub.Put(testkit.Context(t), spoil(frame)))
			testkit.OK(t, pub.End())
			return <-verdict
		})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
