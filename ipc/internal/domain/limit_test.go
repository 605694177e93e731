package domain

import (
	"fmt"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testproc"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
)

func TestLimitOnClaimsIsNamed(t *testing.T) {
	e := testproc.Must(testproc.Must(Open(t.TempDir())).Enter("many"))
	defer func() {
		e.Leave()
		testproc.OK(t, e.closeBoard())
	}()
	claims := make([]Claim, MaxClaims+1)
	for i := range claims {
		claims[i] = Claim{Endpoint{Role: Publisher}, fmt.Sprint(i)}
	}
	testproc.OK(t, e.Declare(claims[1:]...))
	err := e.Declare(claims[0])
	testproc.Is(t, err, errs.ErrLimit)
	testproc.Mentions(t, err, "131072 key expressions")
	testproc.OK(t, e.Retract(claims[1]))
	testproc.OK(t, e.Declare(claims[0]))
}
