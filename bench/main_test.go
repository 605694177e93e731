package bench

import (
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

func TestMain(m *testing.M) {
	testkit.Main(m, testkit.Roles{
		"stuck":       stuckSubscriber,
		"node":        node,
		"ponger":      ponger,
		"echo server": echoServer,
		"tensorEcho":  tensorEcho,
	})
}
