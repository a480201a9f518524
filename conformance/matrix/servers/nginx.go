package servers

import (
	"context"
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"
)

const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {}
http {
	access_log off;
	client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
	server {
		listen %s ssl http2;
		ssl_certificate %q;
		ssl_certificate_key %q;
		%s
	}
}`

// Nginx starts nginx for this test alone, with more directives for its server block, and returns its
// URL. It speaks HTTP/2 with the CA's certificate. It never runs in a container, since it must reach
// the test's loopback.
func Nginx(tb testing.TB, ca CA, directives string) string {
	tb.Helper()
	return kind{
		name: "nginx",
		url:  func(addr string) string { return "https://" + addr },
		ping: func(ctx context.Context, url string) error {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(url, "https://"))
			if err != nil {
				return err
			}
			return conn.Close()
		},
		install: func(_ context.Context, h *host, _ []string) ([]program, error) {
			path, err := findProgram("nginx")
			if err != nil {
				return nil, err
			}
			nginx := program{path: path, args: []string{"-p", ".", "-c", "nginx.conf", "-e", "stderr"}, stop: syscall.SIGTERM, crash: syscall.SIGKILL}
			return []program{nginx}, h.write("nginx.conf", fmt.Sprintf(nginxConfig, h.port.addr(), ca.CertFile, ca.KeyFile, directives))
		},
	}.private(tb, nil).URL
}
