package transports

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/transportkit"
)

// NewProbe returns a health check that passes if a GET of the URL gets a 2xx reply. Its own error is
// a [*SettingError].
func NewProbe(d Destination) (func(context.Context) error, error) {
	request, err := http.NewRequest(http.MethodGet, d.URL, nil) //nolint:noctx // each probe gives it one
	if err != nil || !d.IsWebhook() || request.URL.Hostname() == "" {
		return nil, &SettingError{Setting: "probe", Err: errors.New("must be an http(s):// URL with a host")}
	}
	tlsConfig, err := d.shared().TLS.load()
	if err != nil {
		return nil, err
	}
	client := http.Client{
		// An old connection says nothing of whether the service takes new ones.
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: tlsConfig, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return func(ctx context.Context) error {
		reply, err := client.Do(request.Clone(ctx))
		if err != nil {
			return fmt.Errorf("GET from %s: %w", request.URL.Host, transportkit.Redact(err, request.URL))
		}
		reply.Body.Close()
		if reply.StatusCode/100 == 2 {
			return nil
		}
		return fmt.Errorf("GET from %s: %w", request.URL.Host, &guard.StatusError{Code: reply.StatusCode})
	}, nil
}
