package domain

import (
	"fmt"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
)

func TestLimitOnClaimsIsNamed(t *testing.T) {
	e := testkit.Must(testkit.Must(Open(t.TempDir())).Enter("many"))
	defer func() {
		e.Leave()
		testkit.OK(t, e.closeControl())
	}()
	claims := make([]Declaration, MaxDeclarations+1)
	for i := range claims {
		claims[i] = Declaration{Endpoint{Role: Publisher}, fmt.Sprint(i)}
	}
	testkit.OK(t, e.Declare(claims[1:]...))
	err := e.Declare(claims[0])
	testkit.Is(t, err, errs.ErrLimit)
	testkit.Mentions(t, err, "131072 key expressions")
	testkit.OK(t, e.Retract(claims[1]))
	testkit.OK(t, e.Declare(claims[0]))
}
