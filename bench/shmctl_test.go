package bench

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

// BenchmarkShmctlLines pipes 64 MiB through "shmctl pub --lines" into "shmctl sub".
// An operation is both processes, from start to exit.
func BenchmarkShmctlLines(b *testing.B) {
	program := buildShmctl(b)
	eachSize(b, func(b *testing.B, size int) {
		dir := b.TempDir()
		lines := 64 << 20 / size
		input := bytes.Repeat(append(bytes.Repeat([]byte("x"), size-1), '\n'), lines)
		b.SetBytes(int64(len(input)))
		for b.Loop() {
			sub := exec.CommandContext(b.Context(), program, "--dir", dir, "sub", key, "--until-end")
			pub := exec.CommandContext(b.Context(), program, "--dir", dir, "pub", key, "--lines", "--wait", "1", "--end")
			var printed byteCounter
			sub.Stdout, sub.Stderr = &printed, os.Stderr
			pub.Stdin = bytes.NewReader(input)
			pub.Stderr = os.Stderr
			testkit.OK(b, errors.Join(sub.Start(), pub.Start()))
			testkit.OK(b, pub.Wait())
			testkit.OK(b, sub.Wait())
			testkit.Equal(b, "bytes printed", int(printed), len(input)+lines*len(key+": "))
		}
		b.ReportMetric(float64(b.N*lines)/b.Elapsed().Seconds(), "lines/s")
	})
}

func buildShmctl(b *testing.B) (program string) {
	program = filepath.Join(b.TempDir(), "shmctl")
	if output, err := exec.Command("go", "build", "-o", program, "../cmd/shmctl").CombinedOutput(); err != nil {
		b.Fatalf("building shmctl: %v\n%s", err, output)
	}
	return program
}

type byteCounter int

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}
