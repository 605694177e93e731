package metrics

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/expfmt"

	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/observe"
	"github.com/samepage-ipc/samepage/cmd/shmctl/internal/render"
)

// Write writes the metrics of one snapshot in Prometheus's text format.
func Write(ctx context.Context, observer observe.Observer, w io.Writer) error {
	families, err := newRegistry(ctx, observer).Gather()
	if err != nil {
		return err
	}
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
			return err
		}
	}
	return nil
}

// Serve serves the metrics at /metrics until ctx ends. It writes their URL as a note.
func Serve(ctx context.Context, observer observe.Observer, address string, notes render.Notes) error {
	const (
		maxConcurrentScrapes = 4
		requestTimeout       = 30 * time.Second
	)
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	options := promhttp.HandlerOpts{MaxRequestsInFlight: maxConcurrentScrapes}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(newRegistry(ctx, observer), options))
	server := &http.Server{Handler: mux, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout}
	stop := context.AfterFunc(ctx, func() { _ = server.Close() })
	defer stop()

	notes.Printf("serving http://%s/metrics", listener.Addr())
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// ParseAddress turns "[host:]port" into an address for [Serve]. Without a host the
// address is on loopback, because the server has no authentication.
func ParseAddress(text string) (address string, ok bool) {
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil || port == "" {
		return "", false
	}
	if _, err := net.LookupPort("tcp", port); err != nil {
		return "", false
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), true
}

func newRegistry(ctx context.Context, observer observe.Observer) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{ctx, observer})
	return registry
}
