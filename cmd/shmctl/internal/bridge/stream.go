package bridge

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"
)

// stream is the JetStream stream of a prefix. A lossless bridge's sender and reader
// share it, and may use it at once.
type stream struct {
	api      jetstream.JetStream
	config   jetstream.StreamConfig // for creating it
	maxBytes atomic.Int64           // its size on the server, which lookUp writes
}

// openStream makes sure that the prefix has a stream. One that exists is used as it is.
// A new one keeps a message until every importer has it, and refuses more when it is full.
func openStream(ctx context.Context, config *Config, conn *connection) (*stream, error) {
	timeout := config.Server.timeout()
	api, err := jetstream.New(conn.Conn, jetstream.WithDefaultTimeout(timeout), jetstream.WithPublishAsyncTimeout(timeout))
	if err != nil {
		return nil, err
	}
	s := &stream{api: api, config: jetstream.StreamConfig{
		Name:      strings.ReplaceAll(config.Prefix, ".", "~"),
		Subjects:  []string{dataSubject(config.Prefix, ">"), controlSubject(config.Prefix, ">")},
		Storage:   jetstream.FileStorage,
		Retention: jetstream.InterestPolicy,
		Discard:   jetstream.DiscardNew,
		MaxBytes:  int64(config.StreamBytes),
	}}
	_, err = s.lookUp(ctx)
	return s, err
}

// lookUp returns the stream as the server has it, and creates it if the server has none.
func (s *stream) lookUp(ctx context.Context) (jetstream.Stream, error) {
	found, err := s.api.Stream(ctx, s.config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		found, err = s.api.CreateStream(ctx, s.config)
	}
	if err != nil {
		return nil, fmt.Errorf("opening the stream %q, for which the server needs JetStream (nats-server -js): %w", s.config.Name, err)
	}
	maxBytes := found.CachedInfo().Config.MaxBytes
	if maxBytes <= 0 { // it has no limit
		maxBytes = DefaultStreamBytes
	}
	s.maxBytes.Store(maxBytes)
	return found, nil
}
