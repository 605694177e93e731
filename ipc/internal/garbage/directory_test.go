package garbage_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
	"github.com/samepage-ipc/samepage/ipc/internal/link"
)

const goodDeclaration = `{"id":1,"role":"subscriber","queue":"ring","capacity":8,"maxHeld":8,"key":"` + key + `"}` + "\n"

// roguePath returns the path of a file in the rogue's session directory.
func roguePath(dir, part string) string {
	for _, path := range testkit.Must(filepath.Glob(filepath.Join(dir, "*.session", "declarations"))) {
		if bytes.Contains(testkit.Must(os.ReadFile(path)), []byte(`"name":"`+rogueName+`"`)) {
			return filepath.Join(filepath.Dir(path), part)
		}
	}
	panic("the rogue has no session directory")
}

// dirFault corrupts a session directory that has one good declaration.
type dirFault func(sessionDir string, random *rand.Rand)

func editDeclarations(edit func(text string, random *rand.Rand) string) dirFault {
	return func(sessionDir string, random *rand.Rand) {
		path := filepath.Join(sessionDir, "declarations")
		testkit.Check(os.WriteFile(path, []byte(edit(string(testkit.Must(os.ReadFile(path))), random)), 0o600))
	}
}

func replace(old, garbage string) dirFault {
	return editDeclarations(func(text string, _ *rand.Rand) string { return strings.Replace(text, old, garbage, 1) })
}

var dirFaults = map[string]dirFault{
	"magic":             replace("samepage/declarations", "garbage"),
	"version":           replace(fmt.Sprint(`"version":`, ipc.FormatVersion), `"version":99`),
	"start in a line":   replace(`"start":0`, `"start":100`),
	"id":                replace(`"id":1`, `"id":-1`),
	"role":              replace(`"subscriber"`, `"bystander"`),
	"slot":              replace(`"id":1`, `"id":1,"slot":65536`),
	"queue":             replace(`"ring"`, `"stack"`),
	"capacity":          replace(`"capacity":8`, `"capacity":0`),
	"capacity too high": replace(`"capacity":8`, `"capacity":99999999999`),
	"maxHeld":           replace(`"maxHeld":8`, `"maxHeld":-1`),
	"key":               replace(key, "a//**b"),
	"endless line":      replace(key, strings.Repeat("a", 1<<20)),
	"seeded": editDeclarations(func(text string, random *rand.Rand) string {
		garbage := make([]byte, 1+random.IntN(page))
		randomize(garbage, random)
		return text[:random.IntN(len(text)-2)] + string(garbage) + "\n"
	}),
	"bell header": func(sessionDir string, _ *rand.Rand) {
		bell := testkit.Must(os.OpenFile(filepath.Join(sessionDir, "bell"), os.O_WRONLY, 0))
		testkit.Must(bell.WriteString("garbage"))
	},
	"socket type": func(sessionDir string, _ *rand.Rand) {
		testkit.Check(os.Chdir(sessionDir)) // an address is short
		for _, name := range []string{"socket", "rings", "wakeups"} {
			testkit.Check(os.Remove(name))
			fd := testkit.Must(unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0))
			testkit.Check(unix.Bind(fd, &unix.SockaddrUnix{Name: name}))
			testkit.Check(unix.Listen(fd, 1))
		}
	},
}

func playDeclarer(p *testkit.Parent) error {
	var own closers
	_, entered := own.enter(p.Args[0])
	link.AdvertiseRingLinks(entered.Control)
	defer own.closeAll()
	sessionDir := roguePath(p.Args[0], "")
	replace("\n", "\n"+goodDeclaration)(sessionDir, nil)
	dirFaults[p.Args[1]](sessionDir, rand.New(rand.NewPCG(uint64(p.Int(2)), 0)))
	p.Send("done")
	p.ReadLine()
	return nil
}

func TestPeerCorruptsItsSessionDirectory(t *testing.T) {
	run := func(name string, seed int) {
		t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
			v := newVictim(t)
			testkit.Start(t, "declarer", v.dir, name, seed).Expect("done")
			pub, sub := v.publisher(), v.subscriber(link.FIFO)
			testkit.OK(t, v.relay(pub, sub, 1))
			testkit.Equal(t, "subscribers", pub.Stats().Subscribers, 1)
			v.awaitLog("cannot talk to a session")
		})
	}
	for name := range dirFaults {
		run(name, 0)
	}
	for seed := range seeds {
		run("seeded", seed+1)
	}
}
