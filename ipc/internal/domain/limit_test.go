package domain

import (
	"fmt"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
)

func TestLimitOnDeclarationsIsNamed(t *testing.T) {
	dir := testkit.Must(testkit.Must(Open(t.TempDir())).Enter("many"))
	defer func() {
		dir.Leave()
		testkit.OK(t, dir.closeControl())
	}()
	declarations := make([]Declaration, MaxDeclarations+1)
	for i := range declarations {
		declarations[i] = Declaration{Endpoint{Role: Publisher}, fmt.Sprint(i)}
	}
	testkit.OK(t, dir.Declare(declarations[1:]...))
	err := dir.Declare(declarations[0])
	testkit.Is(t, err, errs.ErrShortage)
	testkit.Mentions(t, err, "131072 key expressions")
	testkit.OK(t, dir.Retract(declarations[1]))
	testkit.OK(t, dir.Declare(declarations[0]))
}
