package ipc

import (
	"github.com/samepage-ipc/samepage/ipc/internal/alias"
	"github.com/samepage-ipc/samepage/pool"
)

// Under SAMEPAGE_CHECK a publisher takes none of its quick paths, so these see
// every loan begin and end.

func aliasLoans(loans ...Loan) {
	if !alias.Enabled {
		return
	}
	for _, l := range loans {
		if !l.loan.Stale() {
			l.loan.Relocate(alias.Of(l.Bytes()))
		}
	}
}

func endAliases(b pool.Buffers) {
	for i := 0; alias.Enabled && i < b.Count(); i++ {
		alias.End(b.At(i).Bytes())
	}
}
