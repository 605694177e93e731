package domain

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/fallocate"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/fsize"
	"github.com/samepage-ipc/samepage/ipc/keyexpr"
)

// The declarations file is a journal in JSON, a value a line: a header, and from header.Start on,
// records. Readers ignore a last line without its newline, so the writer may stop or die at any point.
const (
	magic   = "samepage/declarations"
	maxLine = 8 * keyexpr.MaxLen // escapes take up to six bytes for one

	// Version is the format version of the session directories that this program makes and reads.
	Version = 3
	// MaxDeclarations is the number of key expressions that a session can declare.
	MaxDeclarations = 1 << 17
)

type header struct {
	Magic   string `json:"magic"`
	Version int    `json:"version"`
	// Start is where the records begin, or zero for right after the header.
	// Compaction leaves a hole up to the old file's end, so the size never
	// shrinks and a reader that finds it unchanged has missed nothing.
	Start int64  `json:"start"`
	Name  string `json:"name"`
	PID   int    `json:"pid"` // for display only
	// Resumes names the first directory of a session that has had to enter again.
	Resumes string `json:"resumes,omitempty"`
}

func (h header) who() string { return fmt.Sprintf("%q (pid %d)", h.Name, h.PID) }

// record makes a declaration, or retracts it.
type record struct {
	Declaration
	Retracted bool `json:"retracted,omitempty"`
}

// journal is the writing side of a declarations file. [Peer] is the reading side.
type journal struct {
	file    *os.File
	header  header
	size    int64
	records int
	live    map[Declaration]struct{}
	// retractionBytes is what retracting every live declaration would take. That much is
	// always allocated past the end, so a session can close even on a full file system.
	retractionBytes int64
	allocatedTo     int64
}

func (j *journal) has(d Declaration) bool {
	_, live := j.live[d]
	return live
}

func (j *journal) declare(declarations []Declaration) error {
	if err := j.append(declarations, false, j.retractionBytes+retractionSize(declarations)); err != nil {
		return err
	}
	fault.At("declare/appended")
	for _, d := range declarations {
		j.live[d] = struct{}{}
	}
	return nil
}

func (j *journal) retract(declarations []Declaration) error {
	if err := j.append(declarations, true, j.retractionBytes-retractionSize(declarations)); err != nil {
		return err
	}
	fault.At("retract/appended")
	for _, d := range declarations {
		delete(j.live, d)
	}
	return nil
}

// replaceLive sets the declarations that the next rewrite puts in the file.
func (j *journal) replaceLive(declarations []Declaration) {
	j.live = make(map[Declaration]struct{}, len(declarations))
	for _, d := range declarations {
		j.live[d] = struct{}{}
	}
	j.retractionBytes = retractionSize(declarations)
}

// append writes a record for each declaration, and allocates space for retractionBytes after them.
func (j *journal) append(declarations []Declaration, retracted bool, retractionBytes int64) error {
	text := encode(slices.Values(declarations), retracted)
	end := j.size + int64(len(text)) + retractionBytes
	if err := allocate(j.file, j.allocatedTo, end); err != nil {
		return err
	}
	j.allocatedTo = max(j.allocatedTo, end)
	if _, err := j.file.WriteAt(text, j.size); err != nil {
		return errors.Join(err, j.dropPartialLine(text))
	}
	j.size += int64(len(text))
	j.records += len(declarations)
	j.retractionBytes = retractionBytes
	return nil
}

// dropPartialLine cuts the file back to its last whole line, after the appending of text has failed.
// Whole lines stay, since peers may have read them already.
func (j *journal) dropPartialLine(text []byte) error {
	if info, err := j.file.Stat(); err == nil && info.Size() > j.size {
		written := text[:min(info.Size()-j.size, int64(len(text)))]
		j.size += int64(bytes.LastIndexByte(written, '\n') + 1)
	}
	j.allocatedTo = j.size // truncating frees the rest
	return j.file.Truncate(j.size)
}

// needsCompaction reports whether most of the records are out of date, and there are many.
func (j *journal) needsCompaction() bool {
	const minGarbage = 256
	return j.records > 2*len(j.live)+minGarbage
}

// rewrite replaces the file at path, in one step, with one that holds only the live declarations.
func (j *journal) rewrite(path string, mode fs.FileMode) error {
	file, err := os.OpenFile(path+newSuffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	fault.At("compact/created")
	size, err := j.writeLive(file, mode)
	if err == nil {
		fault.At("compact/written")
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return errors.Join(err, file.Close())
	}
	fault.At("compact/renamed")
	j.close()
	j.file = file
	j.size = size
	j.records = len(j.live)
	j.allocatedTo = size + j.retractionBytes
	return nil
}

// writeLive writes the header and the live declarations to a new file, and returns its size.
func (j *journal) writeLive(file *os.File, mode fs.FileMode) (size int64, err error) {
	header := j.header
	header.Start = j.size
	firstLine := appendLine(nil, header)
	records := encode(maps.Keys(j.live), false)
	start := max(header.Start, int64(len(firstLine)))
	size = start + int64(len(records))
	if err := fsize.Check(int(size)); err != nil {
		return 0, err
	}
	_, errHeader := file.Write(firstLine)
	fault.At("compact/header-written")
	_, errRecords := file.WriteAt(records, start)
	return size, errors.Join(errHeader, errRecords, file.Truncate(size), allocate(file, size, size+j.retractionBytes), file.Chmod(mode))
}

func (j *journal) close() {
	if j.file != nil {
		_ = j.file.Close()
		j.file = nil
	}
}

// allocate reserves space in a file. It does not change the file's size, which readers watch.
func allocate(file *os.File, from, to int64) error {
	if from >= to {
		return nil
	}
	if err := fsize.Check(int(to)); err != nil {
		return err
	}
	return os.NewSyscallError("fallocate", fallocate.Range(file, unix.FALLOC_FL_KEEP_SIZE, from, to-from))
}

func retractionSize(declarations []Declaration) int64 {
	return int64(len(encode(slices.Values(declarations), true)))
}

func encode(declarations iter.Seq[Declaration], retracted bool) (text []byte) {
	for d := range declarations {
		text = appendLine(text, record{d, retracted})
	}
	return text
}

func appendLine(text []byte, value any) []byte {
	line, _ := json.Marshal(value) // numbers and strings cannot fail
	return append(append(text, line...), '\n')
}
