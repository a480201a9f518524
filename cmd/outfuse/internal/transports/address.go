package transports

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/secrets"
	"github.com/outfuse/outfuse/cmd/outfuse/internal/urlquery"
)

// address is a broker's URL, taken apart by hand: net/url allows one host, and its errors quote passwords.
type address struct {
	login, hosts string
	params       url.Values
}

func parseAddress(rawURL string) (a address, err error) {
	if err := secrets.CheckURL(rawURL); err != nil {
		return a, err
	}
	_, rest, _ := strings.Cut(rawURL, "://")
	rest, query, _ := strings.Cut(rest, "?")
	if login, hosts, ok := strings.Cut(rest, "@"); ok {
		a.login, rest = login, hosts
	}
	a.hosts = strings.TrimSuffix(rest, "/")
	if a.params, err = url.ParseQuery(query); err != nil {
		return a, errors.New("the URL's parameters are malformed: percent-encode special characters")
	}
	return a, urlquery.CheckRepeats(rawURL, "auth_mechanism") // AMQP tries each of those in turn
}

// take removes a parameter, so that it isn't refused as unknown. One that is there but empty stays,
// since an unset variable must not select the default.
func (a address) take(name string) string {
	value := a.params.Get(name)
	if value != "" {
		a.params.Del(name)
	}
	return value
}

// unknown is the error for a parameter that nothing has taken.
func (a address) unknown(name string) error {
	if a.params.Get(name) == "" {
		return fmt.Errorf("the URL has an empty or unknown parameter %q", name)
	}
	return fmt.Errorf("the URL has an unknown parameter %q", name)
}
