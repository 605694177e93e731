package main

import (
	"fmt"
	"strconv"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

func assign(s *ipc.Session) {
	p := testkit.Must(s.DeclarePublisher("test/jobs", ipc.PublisherConfig{RequireGroup: "workers"}))
	for i := range count {
		testkit.Must(p.Put(ctx, []byte(strconv.Itoa(i))))
	}
	testkit.Check(p.Flush(ctx))
	stats := p.Stats()
	fmt.Println(stats.Redelivered, stats.Dropped)
	testkit.Check(p.End())
}

func work(s *ipc.Session, stall bool) {
	sub := testkit.Must(s.DeclareSubscriber("test/jobs", ipc.SubscriberConfig{Group: "workers", Queue: ipc.FIFO(2), ReportEnds: true}))
	done := 0
	for job, err := range sub.Samples(ctx) {
		if err != nil {
			report(done, err)
			return
		}
		fmt.Println(string(job.Payload()), map[bool]string{false: "new", true: "again"}[job.Redelivered()])
		done++
		if stall {
			sayAndWait("holding")
		}
	}
}
