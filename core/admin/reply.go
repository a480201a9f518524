package admin

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
)

// respond makes a route of a function that returns a reply for JSON.
func respond[Reply any](read func(*http.Request) (Reply, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if reply, err := read(r); err != nil {
			writeError(w, err)
		} else {
			writeJSON(w, http.StatusOK, reply)
		}
	})
}

// refusalError has a status code of its own.
type refusalError struct {
	code int
	why  string
}

func (r refusalError) Error() string { return r.why }

type errorReply struct {
	Error string `json:"error"`
}

func writeError(w http.ResponseWriter, err error) {
	code := http.StatusServiceUnavailable
	refused, isRefusal := errors.AsType[refusalError](err)
	_, isMisuse := errors.AsType[misuseError](err)
	switch {
	case isRefusal:
		code = refused.code
	case isMisuse:
		code = http.StatusBadRequest
	case errors.Is(err, outbox.ErrNotFound):
		code = http.StatusNotFound
	case errors.Is(err, breaker.ErrHeld):
		code = http.StatusConflict
	case errors.Is(err, breaker.ErrChanged), errors.Is(err, ErrChanged):
		code = http.StatusPreconditionFailed
	}
	if code == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	writeJSON(w, code, errorReply{Error: err.Error()})
}

func writeJSON[T any](w http.ResponseWriter, code int, reply T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(reply) // only a client that has gone makes it fail
}
