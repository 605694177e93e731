package dependencies

import (
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

// The packages under internal are primitives, which may use each other and shm. Only
// the test kit and external test packages may use the rest of the module.
func TestInternalImportsNothingAboveIt(t *testing.T) {
	checked := 0
	for dir, pkg := range packages(t) {
		if !within(dir, "internal") || within(dir, "internal/testkit") {
			continue
		}
		for name, file := range parseFiles(t, pkg) {
			for _, spec := range file.Imports {
				local, isLocal := strings.CutPrefix(testkit.Must(strconv.Unquote(spec.Path.Value)), rootModule+"/")
				if !isLocal {
					continue
				}
				checked++
				if isAboveInternal(local) {
					t.Errorf("%s/%s imports %s", dir, name, local)
				}
			}
		}
	}
	testkit.Equal(t, "whether any import was checked", checked > 0, true)
}

func isAboveInternal(dir string) bool {
	if strings.HasPrefix(dir, "internal/testkit/") { // these import ipc
		return true
	}
	return !within(dir, "internal") && !within(dir, "shm")
}

// parseFiles returns a package's files by name, whatever their build constraints.
// It leaves out those of its external test package.
func parseFiles(t *testing.T, pkg *build.Package) map[string]*ast.File {
	files := map[string]*ast.File{}
	for _, name := range slices.Concat(pkg.GoFiles, pkg.CgoFiles, pkg.IgnoredGoFiles, pkg.TestGoFiles) {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(pkg.Dir, name), nil, parser.SkipObjectResolution)
		testkit.OK(t, err)
		if !strings.HasSuffix(file.Name.Name, "_test") {
			files[name] = file
		}
	}
	return files
}
