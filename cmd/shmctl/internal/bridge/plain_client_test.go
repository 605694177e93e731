package bridge

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/natstest"
	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

func TestPlainClientsReadAndWrite(t *testing.T) {
	s, near, _ := twoMachines(t, natstest.Options{})
	b := near.startBridge(Config{Out: []string{"out/**"}, In: []string{"in/x$*"}, Prefix: "site.one"})
	client := s.Client()
	sub := testkit.Must(client.SubscribeSync("site.one.out.>"))
	testkit.OK(t, client.FlushTimeout(testkit.Timeout))

	pub := near.publisher("out/v1.2")
	near.put(pub, []byte("hello"), ipc.WithEncoding("text/plain"), ipc.WithPriority(3), ipc.WithAttachment([]byte("hi")))
	m := testkit.Must(sub.NextMsg(testkit.Timeout))
	testkit.Equal(t, "subject", m.Subject, "site.one.out.v1%2E2")
	testkit.Equal(t, "data", string(m.Data), "hello")
	for name, want := range map[string]string{"Samepage-Encoding": "text/plain", "Samepage-Priority": "3", "Samepage-Attachment": ":aGk=:"} {
		testkit.Equal(t, name, strings.Join(m.Header[name], ","), want)
	}

	l := near.listen("in/*", 8)
	for _, m := range []*nats.Msg{
		{Subject: "site.one.in.other"},
		{Subject: "site.one.in.x#"},
		{Subject: "site.one.in.x", Header: nats.Header{"Samepage-Priority": {"-1"}}},
		{Subject: "site.one.in.x", Header: nats.Header{"Samepage": {"?"}}},
		{Subject: "site.one.in.x1", Data: []byte("bare")},
		{Subject: "site.one.in.x1", Data: []byte("request"), Reply: nats.NewInbox()},
		{Subject: "site.one.in.x2", Header: nats.Header{"Samepage-Kind": {"delete"}}},
	} {
		testkit.OK(t, client.PublishMsg(m))
	}
	l.expectText("in/x1", "bare")
	l.expectText("in/x1", "request")
	l.expect(sample{key: "in/x2", envelope: envelope{kind: ipc.KindDelete}})
	b.awaitLoss(t, Malformed, 3)
}

func TestPlainClientsGetEachSampleOfABacklogWithoutHeaders(t *testing.T) {
	s, near, _ := twoMachines(t, natstest.Options{})
	const count = 100
	out := near.openBridge(Config{Out: everything})
	pub := near.publisher("k")
	client := s.Client()
	sub := testkit.Must(client.SubscribeSync("samepage.>"))
	testkit.OK(t, client.FlushTimeout(testkit.Timeout))
	for i := range count {
		near.put(pub, []byte(strconv.Itoa(i)))
	}
	near.sendBacklog(out)
	for i := range count {
		m := testkit.Must(sub.NextMsg(testkit.Timeout))
		testkit.Equal(t, "data", string(m.Data), strconv.Itoa(i))
		testkit.Equal(t, "headers", len(m.Header), 0)
		testkit.Equal(t, "stamped in full", len(m.Reply) > burstNameLen, i == 0)
	}
}

// A plain client can send any bytes as a header, and nats.go must survive them.
func TestDamagedHeaderIsCounted(t *testing.T) {
	s, near, _ := twoMachines(t, natstest.Options{})
	in := near.startBridge(Config{In: everything})
	client := testkit.CloseAtEnd(t, testkit.Must(net.Dial("tcp", strings.TrimPrefix(s.DirectURL(), "nats://"))))
	const header = "NATS/1.0 1\r\n\r\n" // its status is too short
	testkit.Must(fmt.Fprintf(client, "CONNECT {\"headers\":true}\r\nHPUB samepage.k %[1]d %[1]d\r\n%s\r\n", len(header), header))
	in.awaitLoss(t, Malformed, 1)
}
