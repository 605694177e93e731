package situations

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
	"github.com/samepage-ipc/samepage/ipc"
)

// snapshot describes every file in an entry.
func snapshot(entry string) (text string) {
	for _, name := range testkit.Must(filepath.Glob(entry + "/*")) {
		content, _ := os.ReadFile(name) // a socket has none
		text += fmt.Sprintf("%s %v %x\n", name, testkit.Must(os.Stat(name)).Mode(), sha256.Sum256(content))
	}
	return text
}

// overwrite changes a file in place.
func overwrite(t *testing.T, name string, at int, with []byte) {
	t.Helper()
	file := testkit.Must(os.OpenFile(name, os.O_WRONLY, 0))
	_, err := file.WriteAt(with, int64(at))
	testkit.OK(t, errors.Join(err, file.Close()))
}

func TestPeerOfAnotherVersion(t *testing.T) {
	f := newParallelFixture(t)
	running := f.subscriber("other", "fifo", 1)
	future := f.subscriber("k", "fifo", 1)
	future.Stop()
	entry := f.entryOf(future)
	const field = `"version":`
	at := bytes.Index(testkit.Must(os.ReadFile(entry+"/declarations")), []byte(field)) + len(field)
	overwrite(t, entry+"/declarations", at, []byte("7"))
	before := snapshot(entry)

	newcomer := f.start()
	ours := fmt.Sprint("version ", ipc.FormatVersion)
	testkit.Mentions(t, newcomer.expectError(ipc.ErrIncompatible, open), future.name, "version 7", ours)
	running.do(declarePublisher, "k").expectResult(0, putTexts, "unheard")
	running.awaitLog(future.name, "version 7", ours)
	running.do(closeSession)
	f.expectEntries(1)
	testkit.Equal(t, "its entry", snapshot(entry), before)

	future.Kill()
	newcomer.do(open).do(closeSession)
	f.expectEntries(0)
}

func TestBellOfAnotherVersion(t *testing.T) {
	f := newParallelFixture(t)
	future := f.subscriber("k", "fifo", 1)
	future.Stop()
	entry := f.entryOf(future)
	overwrite(t, entry+"/bell", 16, binary.NativeEndian.AppendUint32(nil, 7))
	before := snapshot(entry)
	pub := f.publisher("k")
	pub.expectResult(0, putTexts, "unheard")
	pub.awaitLog(future.name, "version 7", "version 3")
	testkit.Equal(t, "its entry", snapshot(entry), before)
}
