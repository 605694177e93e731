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

// Listing is a session's directory as an inspector sees it, from outside the domain.
type Listing struct {
	ID   string
	path string
}

// Survey lists the sessions of the domain that [Open] would open, and returns its
// path. It creates and removes nothing; a missing directory has no sessions.
func Survey(path string) (dir string, listings []Listing, err error) {
	d, err := locate(path)
	if err != nil {
		return "", nil, err
	}
	switch err := d.check(); {
	case errors.Is(err, fs.ErrNotExist):
		return d.Path, nil, nil
	case err != nil:
		return d.Path, nil, err
	}
	names, err := d.list()
	for _, name := range names {
		if id, ok := strings.CutSuffix(name, liveSuffix); ok {
			listings = append(listings, Listing{id, filepath.Join(d.Path, name)})
		}
	}
	return d.Path, listings, err
}

// Dead reports whether the kernel says that the session has gone.
func (l Listing) Dead() bool { return isDead(l.path) }

// RequestReport connects to the session, which answers with its report.
func (l Listing) RequestReport() (*socket.Conn, error) {
	return socket.Dial(filepath.Join(l.path, inspectorsName))
}

// Declarations returns what the session has declared. Its name and PID may be
// known even with an error, as they are for a session of another version.
func (l Listing) Declarations() (name string, pid int, declarations []Declaration, err error) {
	p := Peer{path: l.path}
	err = p.read(new([]Change))
	if err == nil {
		declarations = slices.AppendSeq(declarations, maps.Keys(p.declarations[Publisher]))
		declarations = slices.AppendSeq(declarations, maps.Keys(p.declarations[Subscriber]))
	}
	return p.header.Name, p.header.PID, declarations, err
}
