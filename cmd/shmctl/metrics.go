package main

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/expfmt"
	"github.com/spf13/cobra"

	"github.com/samepage-ipc/samepage/ipc/inspect"
)

func newMetricsCommand() *cobra.Command {
	var listen string
	cmd := &cobra.Command{
		Use:   "metrics [KEYEXPR]",
		Short: "Print or serve Prometheus metrics",
		Long: `Print the domain's metrics in Prometheus's text format, or with --listen serve
them at /metrics until a signal. Each scrape is a new look at the domain.

An address without a host is on loopback. To serve other machines name one, such
as 0.0.0.0. There is no authentication, and the labels show keys and names.`,
		Example: `  shmctl metrics | grep missed
  shmctl metrics --listen :9464`,
	}
	l := newLooker(cmd)
	cmd.Flags().StringVar(&listen, "listen", "", "serve at this `[host:]port`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		registry := prometheus.NewRegistry()
		registry.MustRegister(collector(func() (*inspect.Snapshot, error) { return l.look(cmd.Context()) }))
		if cmd.Flags().Changed("listen") {
			return serveMetrics(cmd, registry, listen)
		}
		families, err := registry.Gather()
		for _, family := range families {
			if err == nil {
				_, err = expfmt.MetricFamilyToText(cmd.OutOrStdout(), family)
			}
		}
		return err
	}
	return cmd
}

func listenAddress(flag string) (string, error) {
	address := flag
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if err != nil || port == "" {
		return "", usagef("--listen is %q, and must be a port or host:port", flag)
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), nil
}

func serveMetrics(cmd *cobra.Command, registry *prometheus.Registry, flag string) error {
	const maxScrapes, patience = 4, 30 * time.Second
	address, err := listenAddress(flag)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	server := &http.Server{Handler: mux, ReadTimeout: patience, WriteTimeout: patience}
	defer context.AfterFunc(cmd.Context(), func() { _ = server.Close() })()
	notef(cmd, "serving http://%s/metrics", listener.Addr())
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
