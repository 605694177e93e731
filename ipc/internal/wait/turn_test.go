package wait

import (
	"testing"

	"github.com/samepage-ipc/samepage/internal/testproc"
)

func TestATurnLastsUntilAnotherPublisherTakesOne(t *testing.T) {
	var shared board
	turns := &shared.turns[0]
	first := turns.Next(0)
	testproc.Equal(t, "alone", turns.Next(first), first)
	second := turns.Next(0)
	third := turns.Next(first)
	testproc.Equal(t, "rising", first < second && second < third, true)

	shared.orderByClock()
	timed := turns.Next(third)
	testproc.Equal(t, "a time follows every count", timed > third, true)
	testproc.Equal(t, "and is not current, so its run ends", turns.Last() != timed, true)
}
