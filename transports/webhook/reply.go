package webhook

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/transportkit"
)

// StatusError is within the error of a message whose reply was not a success.
type StatusError struct {
	// Code is the HTTP status, such as 400.
	Code int
}

func (e *StatusError) Error() string {
	return strings.TrimSpace(fmt.Sprint("HTTP ", e.Code, " ", http.StatusText(e.Code)))
}

// judge goes by the status. The reply's own words stay out of the error, since they often repeat
// the path.
func (t target) judge(reply *http.Response, now time.Time) outbox.Result {
	outcome := outcomeOf(reply.StatusCode)
	if outcome == outbox.Confirmed {
		return outbox.Result{Outcome: outcome}
	}
	err := t.errorf("%w", &StatusError{Code: reply.StatusCode})
	if reply.StatusCode == http.StatusGone {
		err = fmt.Errorf("%w: %w", err, outbox.ErrGone)
	} else if delay := transportkit.RetryAfter(reply.Header.Get("Retry-After"), now); delay > 0 {
		err = &outbox.RetryAfterError{Err: err, Delay: delay}
	}
	return outbox.Result{Outcome: outcome, Err: err}
}

// isOverHeaderLimit reports whether a request was too large for the receiver. Where an HTTP/1.1 server
// would answer 431, an HTTP/2 one tells its limit beforehand, and net/http has only these words for that.
func isOverHeaderLimit(err error) bool {
	return err != nil && strings.Contains(err.Error(), "request header list larger than")
}

// outcomeOfError is for a request that got no reply.
func outcomeOfError(err error) outbox.Outcome {
	if isOverHeaderLimit(err) {
		return outcomeOf(http.StatusRequestHeaderFieldsTooLarge)
	}
	return outbox.Faulted
}

func outcomeOf(status int) outbox.Outcome {
	switch status / 100 {
	case 2:
		return outbox.Confirmed
	case 3:
		return outbox.Faulted
	}
	switch status {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return outbox.Refused
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusRequestTimeout,
		http.StatusGone, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return outbox.Faulted
	default:
		return outbox.Ambiguous
	}
}
