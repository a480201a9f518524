// Package urlquery checks the parameters of a URL, before a driver parses it.
package urlquery

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// CheckRepeats refuses a parameter that is given twice, unless it is one of lists. A driver would
// keep one value and drop the other without a word, be it the database or TLS. Some drivers ignore
// the case of a name, so this does too.
func CheckRepeats(rawURL string, lists ...string) error {
	// url.Parse would refuse some drivers' lists of hosts.
	_, rawQuery, _ := strings.Cut(rawURL, "?")
	query, _ := url.ParseQuery(rawQuery) // what is malformed is for the driver to refuse
	seen := make(map[string]int)
	for name, values := range query {
		folded := strings.ToLower(name)
		isList := slices.ContainsFunc(lists, func(list string) bool { return strings.EqualFold(list, name) })
		if seen[folded] += len(values); seen[folded] > 1 && !isList {
			return fmt.Errorf("the URL repeats the parameter %q, which can't be given more than once", folded)
		}
	}
	return nil
}
