// Package situations runs package ipc in hard surroundings: shortages, other
// users, containers, deletions and crowds. Every session is in a child process.
package situations

import (
	"flag"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

var roles = testkit.Roles{"actor": act}

func TestMain(m *testing.M) {
	// Most of these tests wait far more than they compute.
	testkit.Check(flag.Set("test.parallel", "40"))
	testkit.Main(m, roles)
}
