//go:build faults

package faults

import (
	"flag"
	"fmt"
	"go/token"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/samepage-ipc/samepage/internal/race"
	"github.com/samepage-ipc/samepage/internal/testkit"
)

var (
	visits = flag.Int("visits", 1, "send a signal at each of a scenario's first `n` visits to a point")
	prefix = flag.String("points", "", "send signals only at points whose names start with `prefix`")
)

func TestMain(m *testing.M) {
	testkit.Main(m, testkit.Roles{"victim": runVictim, "idle": runIdleSession})
}

// injection is a signal that the victim sends itself at its nth visit to a point.
type injection struct {
	point  string
	visit  int
	signal syscall.Signal
}

// TestEveryPoint also fails if the source has a fault point that no scenario reaches.
func TestEveryPoint(t *testing.T) {
	points := pointsInSource(t)
	maps.DeleteFunc(points, func(point string, _ token.Position) bool { return !strings.HasPrefix(point, *prefix) })
	if race.Enabled {
		delete(points, "link/unfenced") // no link ever is
	}
	signals := map[string]syscall.Signal{"kill": syscall.SIGKILL, "stop": syscall.SIGSTOP}
	signalled, runs := map[string]bool{}, 0
	for _, name := range slices.Sorted(maps.Keys(scenarios)) {
		t.Run(name, func(t *testing.T) {
			var reached map[string]int
			t.Run("unharmed", func(t *testing.T) { reached = runScenario(t, name, injection{}).reached })
			for _, verb := range slices.Sorted(maps.Keys(signals)) {
				for _, point := range slices.Sorted(maps.Keys(points)) {
					for visit := 1; visit <= min(reached[point], *visits) && !t.Failed(); visit++ {
						t.Run(fmt.Sprintf("%s/%s#%d", verb, point, visit), func(t *testing.T) {
							result := runScenario(t, name, injection{point, visit, signals[verb]})
							if result.signalled {
								signalled[verb+point] = true
								runs++
							}
						})
					}
				}
			}
		})
	}
	t.Logf("%d points, %d scenarios, %d kills and stops", len(points), len(scenarios), runs)
	if t.Failed() {
		return
	}
	if len(points) == 0 {
		t.Fatalf("the source has no point that starts with %q", *prefix)
	}
	for point, at := range points {
		for verb := range signals {
			if !signalled[verb+point] {
				t.Errorf("%v: no scenario reached %q to %s the victim there", at, point, verb)
			}
		}
	}
}
