package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/settings"
	"github.com/outfuse/outfuse/cmd/outfuse/internal/telemetry"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/observe"
	"github.com/outfuse/outfuse/core/outbox"
)

// operations is what a long-running command offers its operators: telemetry, and with --listen the console.
type operations struct {
	addr, token string
	allowHosts  []string

	log       *slog.Logger
	telemetry *telemetry.Telemetry
	listener  net.Listener // nil without --listen
}

func (o *operations) define(flags *pflag.FlagSet) {
	flags.StringVar(&o.addr, "listen", "", "serve the console, /healthz, /metrics and /api/ on this `ADDR`, such as localhost:8080")
	flags.StringVar(&o.token, "admin-token", "", "show keys, ids and errors there, and allow actions, with this `TOKEN`, better given as OUTFUSE_ADMIN_TOKEN")
	flags.Var(hosts(&o.allowHosts), "allow-hosts", "names by which a proxy or scraper on this machine calls --listen, beside localhost")
	settings.Expand(flags, "admin-token")
}

// open takes the port before anything is sent, so that a clash ends the command at once.
func (o *operations) open(ctx context.Context, a *app) (err error) {
	o.log, o.token = a.log, strings.TrimSpace(o.token) // no header could carry a file's last newline
	host, _, err := net.SplitHostPort(o.addr)
	if err != nil && o.addr != "" {
		return usageError{fmt.Errorf("--listen must be HOST:PORT or :PORT: %w", err)}
	}
	if _, err := netip.ParseAddr(host); err != nil && host != "" { // a name that the operator chose
		o.allowHosts = append(o.allowHosts, host)
	}
	if o.telemetry, err = telemetry.Start(ctx, telemetry.Config{Metrics: o.addr != "", Getenv: a.Getenv, Logger: a.log}); err != nil {
		return usageError{err}
	}
	if o.addr == "" {
		return nil
	}
	if o.listener, err = net.Listen("tcp", o.addr); err != nil {
		o.telemetry.Close()
		return fmt.Errorf("--listen: %w", err)
	}
	return nil
}

func (o *operations) close() {
	if o.listener != nil {
		o.listener.Close()
	}
	o.telemetry.Close()
}

func (o *operations) observers() []observe.Observer { return o.telemetry.Observers() }

func (o *operations) url() string {
	addr := *o.listener.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		return fmt.Sprintf("http://localhost:%d/", addr.Port)
	}
	return "http://" + addr.String() + "/"
}

// during serves for as long as run takes.
func (o *operations) during(store outbox.Store, cfg admin.Config, run func() error) error {
	cfg.Logger = o.log
	operator, err := admin.New(store, cfg)
	if err != nil {
		return err
	}
	metrics := o.telemetry.Handler(operator)
	if o.listener == nil {
		return run()
	}
	handler, err := operator.Handler(admin.HandlerConfig{Token: o.token, AllowHosts: o.allowHosts, Metrics: metrics})
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(o.log.Handler(), slog.LevelWarn),
	}
	go func() {
		if err := server.Serve(o.listener); !errors.Is(err, http.ErrServerClosed) {
			o.log.Error("no longer listening", "error", err)
		}
	}()
	defer func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			server.Close()
		}
	}()
	o.log.Info("listening", "url", o.url(), "read_only", o.token == "")
	return run()
}
