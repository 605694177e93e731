package bench

import (
	"fmt"
	"testing"

	"github.com/samepage-ipc/samepage/ipc"
)

// BenchmarkManySessions opens sessions one after another. Each publishes a key of its own and
// subscribes to that of the one before.
func BenchmarkManySessions(b *testing.B) {
	eachCount(b, []int{100, 1000}, func(b *testing.B, n int) {
		perUnit(b, n, func() (build, tearDown func()) {
			dir := b.TempDir()
			sessions := make([]*ipc.Session, n)
			build = func() {
				var last *ipc.Publisher
				for i := range sessions {
					sessions[i] = must(ipc.Open(ipc.Config{Dir: dir}))
					sub := must(sessions[i].DeclareSubscriber(fmt.Sprint("node/", i-1), ipc.SubscriberConfig{}))
					if last != nil {
						sendFirst(last, sub)
					}
					last = must(sessions[i].DeclarePublisher(fmt.Sprint("node/", i), ipc.PublisherConfig{}))
				}
			}
			return build, func() {
				for _, s := range sessions {
					verify(s.Close() == nil)
				}
			}
		})
	})
}
