package main

import (
	"bytes"
	"fmt"
	"image"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

func TestPipeline(t *testing.T) {
	testkit.SkipIfEmulated(t, "the program starts itself")
	const taken = 20
	program := filepath.Join(t.TempDir(), "pipeline")
	scratch := t.TempDir()
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", program).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	run := func(file string) (string, error) {
		cmd := exec.CommandContext(testkit.Context(t), program, "-frames", fmt.Sprint(taken), "-interval", "1ms", "-inference", "10ms", "-o", file)
		cmd.Env = append(os.Environ(), "TMPDIR="+scratch)
		output, err := cmd.CombinedOutput()
		testkit.Equal(t, "files left", len(testkit.Must(os.ReadDir(scratch))), 0)
		return string(output), err
	}
	output, err := run(program + ".pgm")
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	var want []byte
	picture := image.NewGray(image.Rect(0, 0, width, height))
	for frame := 1; frame <= taken; frame++ {
		draw(picture, ballAt(frame))
		want = append(want, "P5 640 480 255\n"...)
		want = append(want, picture.Pix...)
	}
	testkit.Equal(t, "every pixel was recorded", bytes.Equal(testkit.Must(os.ReadFile(program+".pgm")), want), true)
	seen := strings.Count(output, "has the ball")
	for _, line := range []string{
		fmt.Sprintf("frame %d has the ball at %v", taken, ballAt(taken)),
		fmt.Sprintf("saw %d frames and skipped %d", seen, taken-seen),
	} {
		if !strings.Contains(output, line) {
			t.Errorf("%q is not in:\n%s", line, output)
		}
	}
	if output, err := run(program + "/no/such/file"); err == nil || !strings.Contains(output, "the recorder failed") {
		t.Errorf("without a file to record to: %v: %s", err, output)
	}
}
