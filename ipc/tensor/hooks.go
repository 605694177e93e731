package tensor

import (
	"github.com/samepage-ipc/samepage/internal/device"
	"github.com/samepage-ipc/samepage/ipc"
)

// hooks is what package ipc offers to GPU pools beyond its public API.
var hooks = device.IPC.(device.Hooks[*ipc.Session, ipc.PublisherConfig, *ipc.Publisher, ipc.Loan, ipc.Sample])
