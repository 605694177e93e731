package examples

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

// TestTutorial follows docs/tutorial.md. It builds the programs from the page's
// own text, treats them as the page does, and compares every transcript.
func TestTutorial(t *testing.T) {
	testkit.SkipIfEmulated(t, "it runs programs that it has built")
	tut := newTutorial(t)

	tut.start("camera")
	meter := tut.start("meter")
	display := tut.start("display")
	tut.expectOutput("bin/display", display)
	tut.expectCommand("shmctl top | cat")

	display.signal(syscall.SIGSTOP)
	tut.expectCommand("shmctl top | cat")
	tut.expectCommand("shmctl ls")
	tut.expectCommand("shmctl inspect cam/frame")
	tut.expectCommand("shmctl doctor")

	display.kill()
	tut.applyDiff("display")
	display = tut.start("display")
	display.awaitReadingAfter(0)
	display.signal(syscall.SIGSTOP)
	tut.awaitReadings(8) // more than a FIFO(4) would have let the meter publish
	tut.expectCommand("shmctl ls")
	display.signal(syscall.SIGCONT)
	tut.expectOutput("fg", display)

	meter.kill()
	tut.expectCommand("shmctl ls")
	lastFrame := display.awaitReadingAfter(0)
	tut.start("meter")
	display.awaitReadingAfter(lastFrame + 1) // the old meter may have left one more

	testkit.Equal(t, "transcripts left unchecked", len(tut.transcripts), 0)
}

// tutorial is the page, and the directory in which it is being followed.
type tutorial struct {
	t           *testing.T
	page        string
	dir         string   // holds the sources, the programs and their output
	domain      string   // stands for the page's /dev/shm/tutorial
	transcripts []string // the console blocks that are still to be checked
}

// newTutorial builds shmctl and the page's programs.
func newTutorial(t *testing.T) *tutorial {
	tut := &tutorial{t: t, dir: t.TempDir()}
	tut.page = string(testkit.Must(os.ReadFile("../docs/tutorial.md")))
	tut.domain = filepath.Join(tut.dir, "domain")
	tut.transcripts = tut.blocks("console")

	build(t, tut.dir, "../cmd/shmctl")
	for _, source := range tut.blocks("go") {
		// Each starts with a comment such as "// Camera publishes".
		name := strings.ToLower(strings.Fields(source)[1])
		tut.compile(name, source)
	}
	return tut
}

// blocks returns the page's fenced blocks of one language, in order.
func (tut *tutorial) blocks(language string) []string {
	var blocks []string
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(tut.page, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

func (tut *tutorial) sourcePath(name string) string { return filepath.Join(tut.dir, name+".go") }

func (tut *tutorial) compile(name, source string) {
	testkit.OK(tut.t, os.WriteFile(tut.sourcePath(name), []byte(source), 0o600))
	build(tut.t, tut.dir, tut.sourcePath(name))
}

// applyDiff makes the page's one-line change to a program, and builds it again.
func (tut *tutorial) applyDiff(name string) {
	oldLine, newLine, _ := strings.Cut(strings.TrimSpace(tut.blocks("diff")[0]), "\n+")
	oldLine = strings.TrimPrefix(oldLine, "-")
	source := string(testkit.Must(os.ReadFile(tut.sourcePath(name))))
	testkit.Equal(tut.t, "lines that the diff removes", strings.Count(source, oldLine), 1)
	tut.compile(name, strings.Replace(source, oldLine, newLine, 1))
}

func (tut *tutorial) command(line string) *exec.Cmd {
	words := strings.Fields(line)
	cmd := exec.CommandContext(tut.t.Context(), filepath.Join(tut.dir, words[0]), words[1:]...)
	cmd.Env = append(os.Environ(), "SAMEPAGE_DIR="+tut.domain)
	return cmd
}

// awaitReadings waits until the meter has published count more readings.
func (tut *tutorial) awaitReadings(count int) {
	tut.t.Helper()
	line := fmt.Sprintf("shmctl sub cam/light --count %d --timeout %v", count, tutorialTimeout)
	if output, err := tut.command(line).CombinedOutput(); err != nil {
		tut.t.Fatalf("%s: %v: %s", line, err, output)
	}
}

// nextTranscript returns the output in the next console block, which must be that of command.
func (tut *tutorial) nextTranscript(command string) string {
	tut.t.Helper()
	if len(tut.transcripts) == 0 {
		tut.t.Fatalf("the page has no transcript left for %q", command)
	}
	prompt, output, _ := strings.Cut(tut.transcripts[0], "\n")
	tut.transcripts = tut.transcripts[1:]
	testkit.Equal(tut.t, "the next transcript's command", prompt, "$ "+command)
	return strings.ReplaceAll(output, "/dev/shm/tutorial", tut.domain)
}

// expectCommand repeats a command until it prints what the next transcript shows.
func (tut *tutorial) expectCommand(command string) {
	tut.t.Helper()
	tut.awaitMatch(tut.nextTranscript(command), func() string {
		// The status is left to shmctl's own tests: doctor exits with 1 here.
		output, _ := tut.command(strings.TrimSuffix(command, " | cat")).CombinedOutput()
		return string(output)
	})
}

// expectOutput waits until a process has printed, among other lines, what the next transcript shows.
func (tut *tutorial) expectOutput(command string, p *process) {
	tut.t.Helper()
	tut.awaitMatch("…\n"+tut.nextTranscript(command)+"…\n", p.output)
}

// tutorialTimeout bounds each step. Only a failing test uses it up.
const tutorialTimeout = time.Minute

// awaitMatch polls until observe returns the text that is shown, apart from
// spacing and figures. In that text, a line "…" stands for any number of lines.
func (tut *tutorial) awaitMatch(shown string, observe func() string) {
	tut.t.Helper()
	pattern := strings.ReplaceAll(regexp.QuoteMeta(withoutFigures(shown)), "…\n", `(?:.*\n)*`)
	want := regexp.MustCompile("^" + pattern + "$")
	deadline := time.Now().Add(tutorialTimeout)
	for got := observe(); !want.MatchString(withoutFigures(got)); got = observe() {
		if time.Now().After(deadline) {
			tut.t.Fatalf("the page shows:\n%s\nbut the output is:\n%s", shown, got)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

var (
	// figure matches what differs between runs: a source's identity, or a number with its unit.
	figure = regexp.MustCompile(`\b(source [0-9a-f]+|\d+(\.\d+)?([kKM]| B| [KM]iB)?)\b`)
	spaces = regexp.MustCompile(` +`)
)

func withoutFigures(text string) string {
	return spaces.ReplaceAllString(figure.ReplaceAllString(text, "N"), " ")
}

// process is one of the page's programs, running.
type process struct {
	t   *testing.T
	cmd *exec.Cmd
	log string // the file that takes its output
}

// start runs a program until it is killed or the test ends.
func (tut *tutorial) start(name string) *process {
	log := testkit.Must(os.CreateTemp(tut.dir, name+"-*.log"))
	p := &process{t: tut.t, cmd: tut.command(name), log: log.Name()}
	p.cmd.Stdout = log
	p.cmd.Stderr = os.Stderr
	testkit.OK(tut.t, p.cmd.Start())
	testkit.OK(tut.t, log.Close())
	tut.t.Cleanup(p.kill)
	return p
}

func (p *process) output() string { return string(testkit.Must(os.ReadFile(p.log))) }

func (p *process) signal(signal syscall.Signal) { testkit.OK(p.t, p.cmd.Process.Signal(signal)) }

// kill returns once the process has gone. It may have gone already.
func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

var reading = regexp.MustCompile(`frame \d+ has brightness \d+\n`)

// awaitReadingAfter waits until the display has shown a later frame than the
// given one, and returns the latest. Every reading must have its frame's shade.
func (p *process) awaitReadingAfter(frame int) (latest int) {
	p.t.Helper()
	testkit.Eventually(p.t, func() bool {
		for _, line := range reading.FindAllString(p.output(), -1) {
			var brightness int
			testkit.Must(fmt.Sscanf(line, "frame %d has brightness %d", &latest, &brightness))
			testkit.Equal(p.t, "brightness", brightness, latest%256)
		}
		return latest > frame
	})
	return latest
}
