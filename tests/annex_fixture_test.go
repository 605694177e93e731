package tests

import "github.com/samepage-ipc/samepage/ipc"

// These are the names by which annex_test.go knows the fixture.

func (f *fixture) open() *ipc.Session { return f.Open() }

func (f *fixture) publisher(key string, cfg ipc.PublisherConfig) *ipc.Publisher {
	return f.Publisher(key, cfg)
}

func (f *fixture) subscriber(keyExpr string, cfg ipc.SubscriberConfig) *ipc.Subscriber {
	return f.Subscriber(keyExpr, cfg)
}
