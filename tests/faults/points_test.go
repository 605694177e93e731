//go:build faults

package faults

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

// pointsInSource returns where each point of the module is, by name.
func pointsInSource(t *testing.T) map[string]token.Position {
	const root = "../.."
	points := map[string]token.Position{}
	files := token.NewFileSet()
	testkit.OK(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if call, ok := node.(*ast.CallExpr); ok && types.ExprString(call.Fun) == "fault.At" {
				at := files.Position(call.Pos())
				name, err := strconv.Unquote(types.ExprString(call.Args[0]))
				if _, taken := points[name]; err != nil || taken || strings.Contains(name, " ") {
					t.Errorf("%v: a point needs a literal name of its own, without spaces", at)
				}
				points[name] = at
			}
		}
		return nil
	}))
	return points
}
