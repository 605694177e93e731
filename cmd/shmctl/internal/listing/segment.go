package listing

import (
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
	"github.com/samepage-ipc/samepage/shm"
)

// A Segment is the header of a named segment, and the memory that it takes.
type Segment struct {
	Format   string `json:"format"`
	Path     string `json:"path"`
	Resident int    `json:"resident"` // bytes, with the header
	Size     int    `json:"size"`
	Version  uint32 `json:"version"`
}

// ReadSegment reads the header of the segment at path.
func ReadSegment(path string) (Segment, error) {
	header, err := shm.Describe(path)
	if err != nil {
		return Segment{}, err
	}
	return Segment{
		Format:   header.Name,
		Path:     path,
		Resident: header.Resident,
		Size:     header.Size,
		Version:  header.Version,
	}, nil
}

// WriteText writes a line for each field.
func (s Segment) WriteText(page *render.Page) {
	page.Linef("segment   %s", s.Path)
	page.Linef("format    %s", s.Format)
	page.Linef("version   %d", s.Version)
	page.Linef("size      %s (%d bytes)", render.Bytes(s.Size), s.Size)
	page.Linef("resident  %s, with the header", render.Bytes(s.Resident))
}
