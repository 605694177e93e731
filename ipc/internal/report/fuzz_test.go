package report

import (
	"errors"
	"testing"

	"github.com/samepage-ipc/samepage/ipc/internal/socket"
)

func FuzzReport(f *testing.F) {
	f.Add([]byte(`{}`))
	f.Add([]byte(`{"subscribers":{"1":{"waiting":-1}}}`))
	f.Add([]byte(`{"publishers":{"1":{"pool":{"budget":4096},"links":[{"lanes":[{"head":1,"tail":2}]}]}}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var r Report
		if err := r.decode(text); err != nil {
			if !errors.Is(err, socket.ErrMalformed) {
				t.Fatalf("an error that is not ErrMalformed: %v", err)
			}
			return
		}
		for _, s := range r.Subscribers {
			if s.Waiting < 0 || s.Held < 0 {
				t.Fatalf("accepted %+v", s)
			}
		}
		for _, p := range r.Publishers {
			for _, l := range p.Links {
				for _, ln := range l.Lanes {
					if ln.Unread() < 0 {
						t.Fatalf("accepted %+v", ln)
					}
				}
			}
		}
	})
}
