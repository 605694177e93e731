package fanin

import (
	"testing"

	"github.com/samepage-ipc/samepage/internal/slab"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

func TestAPredictorLearnsTheWayRoundThePool(t *testing.T) {
	var (
		p      payloadPredictor
		memory = make([]byte, 16*slab.PageSize)
		pages  = []uint64{3, 4, 5, 9, 1, 2}
	)
	for i := range 3 * len(pages) {
		p.observe(pages[i%len(pages)]*slab.PageSize, slab.PageSize)
		p.prefetchNext(memory)
		if i >= len(pages) {
			testkit.Equal(t, "next page", uint64(p.next)*link.Unit/slab.PageSize, pages[(i+1)%len(pages)])
		}
	}
}
