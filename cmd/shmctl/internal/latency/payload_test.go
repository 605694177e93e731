package latency

import (
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

func TestCheckPayloadSeesEveryByte(t *testing.T) {
	payload := make([]byte, touchedBytes)
	fillPayload(payload, 7)
	testkit.OK(t, checkPayload(payload, 7))
	for i := range payload {
		payload[i] ^= 1
		if checkPayload(payload, 7) == nil {
			t.Errorf("a change to byte %d went unseen", i)
		}
		payload[i] ^= 1
	}
}
