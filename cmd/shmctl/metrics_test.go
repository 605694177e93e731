package main

import (
	"bufio"
	"io"
	"net/http"
	"regexp"
	"syscall"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestMetricsAreServedOnLoopback(t *testing.T) {
	d := newTestDomain(t)
	pub := d.Publisher("k", ipc.PublisherConfig{})
	server := d.command("metrics", "--listen", ":0", "--timeout", "1m")
	notes := bufio.NewReader(testkit.Must(server.StderrPipe()))
	testkit.OK(t, server.Start())
	note := testkit.Must(notes.ReadString('\n'))
	url := regexp.MustCompile(`http://127\.0\.0\.1:\d+/metrics`).FindString(note)
	if url == "" {
		t.Fatalf("not on loopback: %s", note)
	}
	for _, want := range []string{"5", "10"} {
		d.Put(pub, "hello", 0)
		response := testkit.Must(http.Get(url))
		body := testkit.Must(io.ReadAll(response.Body))
		testkit.OK(t, response.Body.Close())
		if !regexp.MustCompile(`samepage_publisher_bytes_total\{.*\} ` + want + "\n").Match(body) {
			t.Fatalf("want %s bytes published:\n%s", want, body)
		}
	}
	testkit.OK(t, server.Process.Signal(syscall.SIGTERM))
	testkit.OK(t, server.Wait())
}
