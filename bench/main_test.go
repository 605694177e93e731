package bench

import (
	"testing"

	"github.com/samepage-ipc/samepage/internal/testproc"
)

func TestMain(m *testing.M) {
	testproc.Main(m, testproc.Roles{"stuck": stuckSubscriber, "crowd": crowdMember, "ponger": ponger, "echo server": echoServer, "tensorEcho": tensorEcho})
}
