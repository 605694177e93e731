package situations

import (
	"flag"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

func TestMain(m *testing.M) {
	// Most of these tests wait far more than they compute.
	testkit.Check(flag.Set("test.parallel", "40"))
	testkit.Main(m, testkit.Roles{"process": serveCommands})
}
