package domain

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/samepage-ipc/samepage/internal/fallocate"
	"github.com/samepage-ipc/samepage/internal/fault"
	"github.com/samepage-ipc/samepage/internal/fsize"
	"github.com/samepage-ipc/samepage/ipc/internal/errs"
)

// minGarbage is the number of dead records that are not worth a compaction.
const minGarbage = 256

// journal is the writing side of a declarations file. Readers ignore a last
// line without its newline, so the writer may stop or die at any point.
type journal struct {
	file    *os.File
	header  header
	size    int64
	records int
	claims  map[Declaration]struct{}
	// Space is allocated up to reserved, so that the owed bytes which retract
	// every claim can be written even to a full file system.
	owed, reserved int64
}

// Declare publishes claims to the domain.
func (e *SessionDir) Declare(claims ...Declaration) error {
	claims = slices.DeleteFunc(slices.Clone(claims), func(c Declaration) bool { _, made := e.claims[c]; return made })
	if len(e.claims)+len(claims) > MaxDeclarations {
		return fmt.Errorf("%w: a session declares at most %d key expressions", errs.ErrShortage, MaxDeclarations)
	}
	if err := e.mark(claims); err != nil {
		return err
	}
	owed := e.owed + retractionBytes(claims)
	if err := e.append(claims, false, owed); err != nil {
		return err
	}
	fault.At("declare/appended")
	for _, claim := range claims {
		e.claims[claim] = struct{}{}
	}
	return nil
}

// Retract withdraws claims.
func (e *SessionDir) Retract(claims ...Declaration) error {
	claims = slices.DeleteFunc(slices.Clone(claims), func(c Declaration) bool { _, made := e.claims[c]; return !made })
	if err := e.append(claims, true, e.owed-retractionBytes(claims)); err != nil {
		return err
	}
	fault.At("retract/appended")
	for _, claim := range claims {
		delete(e.claims, claim)
	}
	// A new file in place of a deleted one would keep the session from entering again.
	if e.records > 2*len(e.claims)+minGarbage && e.Intact() {
		_ = e.rewrite() // the old file stays good
	}
	return nil
}

func retractionBytes(claims []Declaration) int64 {
	return int64(len(encode(slices.Values(claims), true)))
}

// allocate does not change the file's size, which readers watch.
func allocate(file *os.File, from, to int64) error {
	if from >= to {
		return nil
	}
	if err := fsize.Check(int(to)); err != nil {
		return err
	}
	return os.NewSyscallError("fallocate", fallocate.Range(file, unix.FALLOC_FL_KEEP_SIZE, from, to-from))
}

func (e *SessionDir) append(claims []Declaration, retracted bool, owed int64) error {
	text := encode(slices.Values(claims), retracted)
	end := e.size + int64(len(text)) + owed
	if err := allocate(e.file, e.reserved, end); err != nil {
		return fmt.Errorf("writing to the domain %s: %w", e.domain.Path, err)
	}
	e.reserved = max(e.reserved, end)
	if _, err := e.file.WriteAt(text, e.size); err != nil {
		// Whole lines may have been read already, so they stay.
		if info, statErr := e.file.Stat(); statErr == nil && info.Size() > e.size {
			e.size += int64(bytes.LastIndexByte(text[:min(info.Size()-e.size, int64(len(text)))], '\n') + 1)
		}
		e.reserved = e.size // truncating frees the rest
		return errors.Join(fmt.Errorf("writing to the domain %s: %w", e.domain.Path, err), e.file.Truncate(e.size))
	}
	e.size += int64(len(text))
	e.records += len(claims)
	e.owed = owed
	return nil
}

func encode(claims iter.Seq[Declaration], retracted bool) (text []byte) {
	for claim := range claims {
		text = appendLine(text, record{claim, retracted})
	}
	return text
}

func appendLine(text []byte, value any) []byte {
	line, _ := json.Marshal(value) // numbers and strings cannot fail
	return append(append(text, line...), '\n')
}

// rewrite replaces the file with one that holds only the live claims.
func (e *SessionDir) rewrite() error {
	name := e.part(declarationsName)
	file, err := os.OpenFile(name+making, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	fault.At("compact/created")
	header := e.header
	header.Start = e.size
	first, records := appendLine(nil, header), encode(maps.Keys(e.claims), false)
	start := max(header.Start, int64(len(first)))
	if err := fsize.Check(int(start) + len(records)); err != nil {
		return errors.Join(err, os.Remove(file.Name()), file.Close())
	}
	_, errFirst := file.Write(first)
	fault.At("compact/header-written")
	_, errRecords := file.WriteAt(records, start)
	size := start + int64(len(records))
	if err = errors.Join(errFirst, errRecords, file.Truncate(size), allocate(file, size, size+e.owed), file.Chmod(e.domain.fileMode)); err == nil {
		fault.At("compact/written")
		err = os.Rename(file.Name(), name)
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return errors.Join(err, file.Close())
	}
	fault.At("compact/renamed")
	if e.file != nil {
		_ = e.file.Close()
	}
	e.file, e.size, e.records, e.reserved = file, size, len(e.claims), size+e.owed
	return nil
}
