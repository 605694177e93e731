package domain

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/samepage-ipc/samepage/ipc/internal/socket"
)

// inquiryBacklog is how many inspectors can wait for one session. They have a
// socket of their own, so that those who gave up on a stopped session take no
// publisher's place.
const inquiryBacklog = 16

// Listing is an entry as an inspector sees it, from outside the domain.
type Listing struct {
	ID   string
	path string
}

// Version is the format version of the entries that this program makes and reads.
const Version = version

// Path returns the directory that [Open] would open.
func Path(path string) (string, error) {
	d, err := locate(path)
	return d.Path, err
}

// Survey lists the entries of the domain that [Open] would open, and returns its
// path. It creates and removes nothing; a missing directory has no entries.
func Survey(path string) (dir string, listings []Listing, err error) {
	d, err := locate(path)
	if err != nil {
		return "", nil, err
	}
	if err := d.check(); errors.Is(err, fs.ErrNotExist) {
		return d.Path, nil, nil
	} else if err != nil {
		return d.Path, nil, err
	}
	names, err := d.entries()
	for _, name := range names {
		if id, ok := strings.CutSuffix(name, live); ok {
			listings = append(listings, Listing{id, filepath.Join(d.Path, name)})
		}
	}
	return d.Path, listings, err
}

// Dead reports whether the kernel says that the session has gone.
func (l Listing) Dead() bool { return dead(l.path) }

// Inquire connects to the session, which takes that as a request for its report.
func (l Listing) Inquire() (*socket.Conn, error) {
	return socket.Dial(filepath.Join(l.path, inquiryName))
}

// Declarations returns what the session has declared. Its name and PID may be
// known even with an error, as they are for a session of another version.
func (l Listing) Declarations() (name string, pid int, claims []Declaration, err error) {
	p := Peer{path: l.path}
	if err = p.read(new([]Change)); err == nil {
		claims = slices.AppendSeq(slices.Collect(maps.Keys(p.claims[Publisher])), maps.Keys(p.claims[Subscriber]))
	}
	return p.header.Name, p.header.PID, claims, err
}
