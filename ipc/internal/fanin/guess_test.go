package fanin

import (
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
	"github.com/samepage-ipc/samepage/pool"
)

func TestAGuessLearnsTheWayRound(t *testing.T) {
	var (
		g      guess
		memory = make([]byte, 16*pool.PageSize)
		pages  = []uint64{3, 4, 5, 9, 1, 2}
	)
	for i := range 3 * len(pages) {
		g.follow(pages[i%len(pages)]*pool.PageSize, pool.PageSize)
		g.anticipate(memory)
		if i >= len(pages) {
			testkit.Equal(t, "next page", uint64(g.next)*link.Unit/pool.PageSize, pages[(i+1)%len(pages)])
		}
	}
}
