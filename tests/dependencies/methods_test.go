package dependencies

import (
	"go/ast"
	"go/types"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

// maxMethods is the most methods that one type may declare. A type that needs more
// has several jobs, and each of those should be a type that owns its fields.
const maxMethods = 45

func TestNoTypeHasTooManyMethods(t *testing.T) {
	// The names form a set, since a method may be declared once for each architecture.
	methods := map[string]map[string]bool{}
	for dir, pkg := range packages(t) {
		for name, file := range parseFiles(t, pkg) {
			if strings.HasSuffix(name, "_test.go") {
				continue
			}
			for _, decl := range file.Decls {
				method, isFunc := decl.(*ast.FuncDecl)
				if !isFunc || method.Recv == nil {
					continue
				}
				receiver := dir + "." + receiverName(method)
				if methods[receiver] == nil {
					methods[receiver] = map[string]bool{}
				}
				methods[receiver][method.Name.Name] = true
			}
		}
	}
	testkit.Equal(t, "whether ipc.Session.Close was found", methods["ipc.Session"]["Close"], true)
	for receiver, names := range methods {
		if len(names) > maxMethods {
			t.Errorf("%s has %d methods, want at most %d", receiver, len(names), maxMethods)
		}
	}
}

// receiverName returns the name of a method's type, without a star or type parameters.
func receiverName(method *ast.FuncDecl) string {
	name, _, _ := strings.Cut(types.ExprString(method.Recv.List[0].Type), "[")
	return strings.TrimPrefix(name, "*")
}
