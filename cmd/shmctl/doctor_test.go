package main

import (
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestDoctorNamesAFullQueueThatCostsEveryFrame(t *testing.T) {
	d := newTestDomain(t)
	logger := d.subscriber(ipc.FIFO(1))
	camera := d.Publisher("k", ipc.PublisherConfig{})
	d.Put(camera, "fills it", 1)
	_, err := camera.TryPublish(d.Loan(camera, 1))
	testkit.Is(t, err, ipc.ErrFull)
	output, err := d.command("doctor").Output()
	if err == nil || !strings.Contains(string(output), "give it a larger queue") {
		t.Errorf("doctor gave %v with %s", err, output)
	}
	d.receive(logger)
	testkit.OK(t, d.command("doctor").Run())
}
