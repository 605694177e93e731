package wake

import (
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

func TestATurnLastsUntilAnotherPublisherTakesOne(t *testing.T) {
	var shared board
	turns := &shared.turns[0]
	first := turns.Next(0)
	testkit.Equal(t, "alone", turns.Next(first), first)
	second := turns.Next(0)
	third := turns.Next(first)
	testkit.Equal(t, "rising", first < second && second < third, true)

	shared.orderByClock()
	timed := turns.Next(third)
	testkit.Equal(t, "a time follows every count", timed > third, true)
	testkit.Equal(t, "and is not current, so its run ends", turns.Last() != timed, true)
}
