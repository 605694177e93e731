package dependencies

import (
	"encoding/json"
	"errors"
	"go/build"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

const (
	root       = "../.."
	rootModule = "github.com/samepage-ipc/samepage"
)

// libraryModules are the modules that any package of the library may import.
var libraryModules = []string{"golang.org/x/sys", "github.com/edsrzf/mmap-go"}

// extraModule gives the one further module that some packages of the library may import.
var extraModule = map[string]string{
	"ipc/typed":       "github.com/cespare/xxhash/v2",
	"ipc/tensor/cuda": "github.com/ebitengine/purego",
}

// oldTestModules are needed only by tests, and stay in the root go.mod because
// they are required at releases too old to raise a user's.
var oldTestModules = map[string]string{"github.com/creack/pty": "v1.1.10"}

func TestRootModuleRequiresNothingOnlyForTests(t *testing.T) {
	var linked []string
	for dir := range packages(t) {
		if !within(dir, "tests") && !within(dir, "internal/testkit") {
			linked = append(linked, thirdPartyImports(t, dir)...)
		}
	}
	for _, required := range readGoMod(t).Require {
		isLinked := slices.ContainsFunc(linked, func(path string) bool { return within(path, required.Path) })
		if !isLinked && !required.Indirect && oldTestModules[required.Path] != required.Version {
			t.Errorf("only tests need %s %s; move them into a nested module", required.Path, required.Version)
		}
	}
}

func TestRootModuleHasNoToolsOrReplacements(t *testing.T) {
	mod := readGoMod(t)
	testkit.Equal(t, "tool directives, whose modules reach users", len(mod.Tool), 0)
	testkit.Equal(t, "replace and exclude directives, which go install refuses", len(mod.Replace)+len(mod.Exclude), 0)
}

func TestLibraryImportsOnlyItsOwnModules(t *testing.T) {
	testkit.Equal(t, "ipc imports x/sys", slices.Contains(thirdPartyImports(t, "ipc"), "golang.org/x/sys/unix"), true)
	for dir, pkg := range packages(t) {
		parts := strings.Split(dir, "/")
		if pkg.IsCommand() || slices.Contains(parts, "internal") || parts[0] == "tests" || parts[0] == "bench" {
			continue
		}
		allowed := append([]string{extraModule[dir]}, libraryModules...)
		for _, path := range thirdPartyImports(t, dir) {
			if !slices.ContainsFunc(allowed, func(module string) bool { return within(path, module) }) {
				t.Errorf("package %s imports %s", dir, path)
			}
		}
	}
}

// goMod is the part of "go mod edit -json" that the tests use.
type goMod struct {
	Require []struct {
		Path, Version string
		Indirect      bool
	}
	Tool, Replace, Exclude []any
}

func readGoMod(t *testing.T) (mod goMod) {
	text, err := exec.Command("go", "mod", "edit", "-json", filepath.Join(root, "go.mod")).Output()
	testkit.OK(t, err)
	testkit.OK(t, json.Unmarshal(text, &mod))
	return mod
}

// packages returns the packages of the root module, by directory. It reads them
// in this process and not by "go list", so that a change invalidates a cached pass.
func packages(t *testing.T) map[string]*build.Package {
	found := map[string]*build.Package{}
	tree := os.DirFS(root)
	testkit.OK(t, fs.WalkDir(tree, ".", func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || dir == "." {
			return err
		}
		_, noGoMod := fs.Stat(tree, dir+"/go.mod")
		if noGoMod == nil || strings.HasPrefix(entry.Name(), ".") || entry.Name() == "testdata" {
			return fs.SkipDir
		}
		pkg, err := build.ImportDir(filepath.Join(root, dir), 0)
		if _, noGoFiles := errors.AsType[*build.NoGoError](err); noGoFiles {
			return nil
		}
		found[dir] = pkg
		return err
	}))
	return found
}

// thirdPartyImports returns the packages of other modules that the package in dir
// imports, itself or through packages of this module. Tests do not count.
func thirdPartyImports(t *testing.T, dir string) []string {
	var thirdParty []string
	seen := []string{dir}
	for i := 0; i < len(seen); i++ {
		pkg, err := build.ImportDir(filepath.Join(root, seen[i]), 0)
		testkit.OK(t, err)
		for _, path := range pkg.Imports {
			local, isLocal := strings.CutPrefix(path, rootModule+"/")
			host, _, _ := strings.Cut(path, "/")
			switch {
			case isLocal && !slices.Contains(seen, local):
				seen = append(seen, local)
			case !isLocal && strings.Contains(host, "."):
				thirdParty = append(thirdParty, path)
			}
		}
	}
	slices.Sort(thirdParty)
	return slices.Compact(thirdParty)
}

// within reports whether a slash-separated path is parent, or lies under it.
func within(path, parent string) bool { return strings.HasPrefix(path+"/", parent+"/") }
