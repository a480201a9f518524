package admin

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
)

// ownHosts are the names by which anonymous readers may call this server over loopback.
//
// A port on loopback looks private, but any web page that is open on the machine can reach it, by
// pointing its own DNS name at 127.0.0.1. The browser then sends that name as the Host.
type ownHosts []string

func newOwnHosts(allowed []string) (ownHosts, error) {
	// An empty Host comes from a probe that speaks HTTP/1.0, and never from a browser.
	hosts := ownHosts{"", "localhost"}
	if machine, err := os.Hostname(); err == nil { // a scraper on this machine may use its name
		hosts = append(hosts, canonicalHost(machine))
	}
	for _, name := range allowed {
		if name == "" || strings.ContainsAny(name, ":/*@ ") {
			return nil, fmt.Errorf("admin: the allowed host %.80q must be a name alone, with no scheme, port or wildcard", name)
		}
		hosts = append(hosts, canonicalHost(name))
	}
	return hosts, nil
}

func canonicalHost(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

// check goes by the address that this connection reached, and so covers a server that listens on all of them.
func (hosts ownHosts) check(r *http.Request) error {
	local, isTCP := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if !isTCP || !local.IP.IsLoopback() {
		return nil
	}
	name := canonicalHost((&url.URL{Host: r.Host}).Hostname())
	// Nobody's DNS has a say in an IP address, or in a name under localhost.
	if _, err := netip.ParseAddr(name); err == nil || strings.HasSuffix(name, ".localhost") || slices.Contains(hosts, name) {
		return nil
	}
	return refusalError{http.StatusForbidden, fmt.Sprintf(
		"the host %.80q is not served over loopback without the token: if it is yours, add it to --allow-hosts, or in Go HandlerConfig.AllowHosts", name)}
}
