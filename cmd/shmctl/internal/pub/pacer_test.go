package pub

import (
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

func TestPacerNeitherDriftsNorBursts(t *testing.T) {
	start := time.Now()
	now := start
	clock := func() time.Time { return now }
	p := pacer{rate: 30}
	const oversleep = 3 * time.Millisecond
	for range 3001 {
		now = now.Add(p.next(clock) + oversleep)
	}
	testkit.Equal(t, "time for 3000 intervals", now.Sub(start), 100*time.Second+oversleep)

	now = now.Add(time.Minute)
	testkit.Equal(t, "first delay after a stall", p.next(clock), 0)
	testkit.Equal(t, "second delay", p.next(clock), time.Second/30)
}
