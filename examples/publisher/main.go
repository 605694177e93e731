// Publisher waits for a subscriber, and sends it five greetings.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/samepage-ipc/samepage/ipc"
)

func main() {
	ctx := context.Background()
	session, err := ipc.Open(ipc.Config{})
	check(err)
	pub, err := session.DeclarePublisher("demo/greeting", ipc.PublisherConfig{})
	check(err)
	check(pub.WaitSubscribers(ctx, 1))

	for i := 1; i <= 5; i++ {
		loan, err := pub.Loan(ctx, 64) // shared memory, written in place
		check(err)
		greeting := fmt.Appendf(loan.Bytes()[:0], "hello %d", i)
		loan.Truncate(len(greeting))
		_, err = pub.Publish(ctx, loan)
		check(err)
	}
	check(pub.End())
	check(session.Close())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
