package webhook

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"
)

// ErrPrivateAddress is in the result of a message whose resolved URL leads to no public address.
var ErrPrivateAddress = errors.New("the address is not public")

// nextAddressAfter is how long one of a host's addresses may keep its others waiting.
const nextAddressAfter = 3 * time.Second

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// guard keeps customers' URLs off the private network. It dials the very addresses that it has
// checked, so a name can't pass the check and then point somewhere else.
type guard struct {
	lookup           func(ctx context.Context, network, host string) ([]netip.Addr, error)
	dial             dialFunc
	allowed, special []netip.Prefix
}

// guarded returns a copy of a transport that reaches only public and allowed addresses.
func guarded(rt http.RoundTripper, allowed []netip.Prefix) (*http.Transport, error) {
	t, ok := rt.(*http.Transport)
	if !ok || t.DialTLSContext != nil || t.DialTLS != nil || t.Dial != nil { //nolint:staticcheck // the old fields still work
		return nil, errors.New("to keep resolved URLs off private addresses, the client needs an *http.Transport " +
			"with no dialler but DialContext; or set AllowPrivate")
	}
	t = cloneTransport(t)
	g := guard{lookup: net.DefaultResolver.LookupNetIP, dial: t.DialContext, allowed: slices.Clone(allowed), special: specialNetworks()}
	if g.dial == nil {
		g.dial = newDialer()
	}
	t.DialContext = g.dialPublic
	if proxy := t.Proxy; proxy != nil {
		t.Proxy = func(req *http.Request) (*url.URL, error) {
			if via, err := proxy(req); via != nil || err != nil {
				return nil, errors.New("a proxy would hide the address: set AllowPrivate if the proxy refuses private ones")
			}
			return nil, nil
		}
	}
	return t, nil
}

func (g guard) dialPublic(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	addrs, err := g.lookup(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	// The error leaves the addresses out, since a customer may get to read it.
	if addrs = slices.DeleteFunc(addrs, g.refuses); len(addrs) == 0 {
		return nil, fmt.Errorf("refusing to connect: %w", ErrPrivateAddress)
	}
	at := func(addr netip.Addr) string { return net.JoinHostPort(addr.Unmap().String(), port) }
	last := len(addrs) - 1
	for _, addr := range addrs[:last] {
		briefly, cancel := context.WithTimeout(ctx, nextAddressAfter)
		conn, err := g.dial(briefly, network, at(addr))
		cancel()
		if err == nil {
			return conn, nil
		}
	}
	return g.dial(ctx, network, at(addrs[last]))
}

func (g guard) refuses(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	// Behind NAT64, the last four bytes are the real address.
	if netip.MustParsePrefix("64:ff9b::/96").Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	holds := func(network netip.Prefix) bool { return network.Contains(addr) }
	return slices.ContainsFunc(g.special, holds) && !slices.ContainsFunc(g.allowed, holds)
}

// specialNetworks lists what is not on the public internet, after IANA's special-purpose registries.
func specialNetworks() []netip.Prefix {
	var networks []netip.Prefix
	for _, text := range [...]string{
		"0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", // this host and its link
		"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", // private and carrier-grade NAT
		"192.0.0.0/24", "192.88.99.0/24", "198.18.0.0/15", "224.0.0.0/3", // protocols, benchmarks, multicast, reserved
		"192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32", "3fff::/20", // documentation
		"168.63.129.16/32",             // Azure's host agent
		"::/3", "4000::/2", "8000::/1", // all IPv6 but global unicast
		"2001::/23", "2002::/16", // protocols and tunnels, which can wrap an IPv4 address
	} {
		networks = append(networks, netip.MustParsePrefix(text))
	}
	return networks
}
