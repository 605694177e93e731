package tests

import (
	"testing"

	"github.com/samepage-ipc/samepage/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m, nil) }
