package cli

import (
	"slices"
	"strings"
)

// headerFilter decides which of a message's headers consume passes on to the service.
//
// Whoever can publish to the queue chooses those headers, and the service takes the request for one
// from inside its own network. So headers that a service believes when they come from its gateway are
// left out, unless the user asks for them.
type headerFilter struct {
	// drop and pass are the lists of --drop-headers and --pass-headers, with commas.
	drop, pass string
}

func (f headerFilter) drops(header string) bool {
	return listed(f.drop, header) || !listed(f.pass, header) && (speaksForTheCaller(header) || describesAConnection(header))
}

func listed(list, header string) bool {
	return slices.ContainsFunc(strings.Split(list, ","), func(name string) bool {
		return fold(strings.TrimSpace(name)) == fold(header)
	})
}

// fold gives all the spellings that a service may take for one name. CGI, WSGI, Rack and PHP give an
// application X_Forwarded_For or X.Forwarded.For as if it were X-Forwarded-For.
func fold(header string) string {
	return strings.ReplaceAll(strings.ReplaceAll(strings.ToLower(header), "_", "-"), ".", "-")
}

// speaksForTheCaller reports whether a header says who is calling, from where, or for which route.
func speaksForTheCaller(header string) bool {
	name := fold(header)
	return slices.ContainsFunc([]string{
		// Credentials.
		"authorization", "cookie", "api-key", "apikey", "x-api-key", "x-access-token", "x-csrf-token", "x-xsrf-token", "proxy",
		// The user, according to a gateway.
		"remote-user", "remote-groups", "remote-email", "remote-name", "x-remote", "x-auth", "x-authenticated", "x-webauth",
		"x-ssl", "ssl-client", "client-cert", "x-client-cert", "cf-access", "x-amzn-oidc", "x-goog-authenticated", "x-goog-iap",
		"x-ms-client-principal",
		// The caller's address, according to a proxy.
		"forwarded", "x-forwarded", "via", "x-real-ip", "client-ip", "x-client-ip", "x-cluster-client-ip", "true-client-ip",
		"cf-connecting-ip", "fastly-client-ip", "x-envoy",
		// Another method or path than that of --to.
		"x-http-method", "x-method-override", "x-original-method", "x-original-url", "x-original-uri", "x-rewrite-url",
		"x-host", "x-original-host", "x-original-forwarded-for",
	}, func(family string) bool { return name == family || strings.HasPrefix(name, family+"-") })
}

// describesAConnection reports whether a header belongs to the HTTP request that a producer copied
// it from. Our own request has its own, so passing it on would only quarantine the message.
func describesAConnection(header string) bool {
	switch strings.ToLower(header) {
	case "connection", "content-length", "expect", "host", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade":
		return true
	default:
		return false
	}
}
