package wake

import (
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

func TestATicketLastsUntilAnotherPublisherDrawsOne(t *testing.T) {
	var shared layout
	tickets := &shared.tickets[0]
	first := tickets.Next(0)
	testkit.Equal(t, "alone", tickets.Next(first), first)
	second := tickets.Next(0)
	third := tickets.Next(first)
	testkit.Equal(t, "rising", first < second && second < third, true)

	shared.orderByClock()
	timed := tickets.Next(third)
	testkit.Equal(t, "a time follows every count", timed > third, true)
	testkit.Equal(t, "and is not current, so its run ends", tickets.Last() != timed, true)
}
