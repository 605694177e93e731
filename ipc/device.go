package ipc

import (
	"context"

	"github.com/samepage-ipc/samepage/internal/device"
	"github.com/samepage-ipc/samepage/ipc/internal/discovery"
)

// Package tensor reaches these through package device, which documents them.
func init() {
	device.IPC = device.Hooks[*Session, PublisherConfig, *Publisher, Loan, Sample]{
		DeclarePublisher: declareDevicePublisher,
		MappingOf:        func(s Sample) *device.Mapping { return s.live().Device() },
		Offset:           func(l Loan) int { return l.loan.Offset() },
		Reserve:          reserve,
		Unreserve:        unreserve,
	}
}

func declareDevicePublisher(s *Session, key string, cfg PublisherConfig, options device.Options) (*Publisher, *device.Mapping, error) {
	cfg.device = &options
	p, err := s.DeclarePublisher(key, cfg)
	if err != nil {
		return nil, nil, err
	}
	return p, p.out.Device(), nil
}

func reserve(l Loan) {
	if p := l.publisher(); p != nil {
		p.gate.Enter()
		l.loan.Reserve()
		p.gate.Leave()
	}
}

func unreserve(l Loan) {
	if p := l.publisher(); p != nil {
		p.gate.Enter()
		p.out.Release(l.loan.Unreserve())
		p.room.afterFree()
		p.gate.Leave()
	}
}

// awaitDevices lets devices finish writing what closed publishers have sent, since an exit would abandon it.
func (s *Session) awaitDevices(closed []*discovery.Publication) {
	ctx, cancel := context.WithTimeout(context.Background(), device.SyncTimeout)
	defer cancel()
	for _, p := range closed {
		if err := p.Fanout.Device().Sync(ctx); err != nil {
			s.warn("ipc: a device has not finished what was published", "key", p.Declaration.Key, "cause", err)
		}
	}
}
