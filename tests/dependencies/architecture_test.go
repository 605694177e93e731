package dependencies

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

// The table of packages in docs/architecture.md must have every package, and no import may point up it.
func TestTheArchitectureTableIsTrue(t *testing.T) {
	rows := architectureRows(t)
	checked := 0
	for dir, pkg := range packages(t) {
		if isOnlyForTests(dir) {
			continue
		}
		row, listed := rowOf(rows, dir)
		if !listed {
			t.Errorf("the table lacks %s", dir)
			continue
		}
		for _, path := range pkg.Imports {
			imported, isLocal := strings.CutPrefix(path, rootModule+"/")
			if !isLocal {
				continue
			}
			checked++
			if importedRow, listed := rowOf(rows, imported); listed && importedRow < row {
				t.Errorf("%s imports %s, which is above it", dir, imported)
			}
		}
	}
	testkit.Equal(t, "whether any import was checked", checked > 0, true)
}

// architectureRows returns the row of each path in the table's first column, counted from the top.
func architectureRows(t *testing.T) map[string]int {
	page := string(testkit.Must(os.ReadFile("../../docs/architecture.md")))
	_, section, _ := strings.Cut(page, "\n## Packages\n")
	section, _, _ = strings.Cut(section, "\n## ")
	rows := map[string]int{}
	for row, firstCell := range regexp.MustCompile("(?m)^\\| `[^|]*").FindAllString(section, -1) {
		for _, match := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(firstCell, -1) {
			rows[match[1]] = row
			_, err := os.Stat("../../" + match[1])
			testkit.OK(t, err)
		}
	}
	return rows
}

// rowOf returns the row of the longest listed path that a package lies under. The row of ipc has that package alone.
func rowOf(rows map[string]int, dir string) (row int, listed bool) {
	longest := ""
	for path := range rows {
		if within(dir, path) && len(path) > len(longest) && (path != "ipc" || dir == "ipc") {
			longest = path
		}
	}
	row, listed = rows[longest]
	return row, listed
}

func isOnlyForTests(dir string) bool {
	return within(dir, "tests") || within(dir, "bench") || within(dir, "internal/testkit") || dir == "ipc/internal/garbage"
}
