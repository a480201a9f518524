package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net"
	"net/http"
	"strings"
)

// allow serves the requests that may do an action, and logs the attempts of others.
func (h *handler) allow(action Action, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		who, err := h.authorize(r, action)
		if err != nil {
			h.admin.cfg.Logger.WarnContext(r.Context(), "operator action refused", "action", action, "from", r.RemoteAddr, "error", err)
			refuse(w, action, err)
			return
		}
		next.ServeHTTP(w, r.WithContext(WithOperator(r.Context(), who)))
	})
}

// read serves whole to the requests that may read everything, and public to anonymous ones.
func (h *handler) read(whole, public http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, err := h.authorize(r, ActionRead)
		if err == nil {
			whole.ServeHTTP(w, r)
			return
		}
		// A script whose token is stale is told so, and not left to wonder where the ids went.
		if h.cfg.Token == "" || bearerToken(r) == "" {
			err = h.checkAnonymous(r)
		}
		if err != nil {
			refuse(w, ActionRead, err)
			return
		}
		public.ServeHTTP(w, r)
	})
}

func refuse(w http.ResponseWriter, action Action, why error) {
	told, ours := errors.AsType[refusalError](why)
	if !ours { // the application's reasons are for its log
		told = refusalError{http.StatusForbidden, "you may not " + string(action)}
	}
	writeError(w, told)
}

// authorize returns who is asking, if they bear the token or have leave from Authorize.
func (h *handler) authorize(r *http.Request, action Action) (who string, err error) {
	switch {
	case h.origins.Check(r) != nil:
		return "", refusalError{http.StatusForbidden, "a page of another origin may not act"}
	case h.cfg.Authorize != nil:
		return h.cfg.Authorize(r, action)
	case h.cfg.Token == "" || !isSameToken(bearerToken(r), h.cfg.Token):
		return "", h.needsToken()
	}
	if host, _, err := net.SplitHostPort(r.RemoteAddr); err == nil {
		return "token holder at " + host, nil
	}
	return "token holder", nil
}

// checkAnonymous returns nil if a request that authorize has refused may still see the public view.
func (h *handler) checkAnonymous(r *http.Request) error {
	if h.cfg.Authorize != nil {
		return errors.New("only Authorize can give leave")
	}
	return h.hosts.check(r)
}

func (h *handler) needsToken() error {
	if h.cfg.Token == "" {
		return refusalError{http.StatusForbidden, "no token is set on the server, so it is read-only and shows only names, counts and states: " +
			"set OUTFUSE_ADMIN_TOKEN, or in Go HandlerConfig.Token"}
	}
	return refusalError{http.StatusUnauthorized, "the bearer token is missing or wrong"}
}

// bearerToken is empty if the request has none.
func bearerToken(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return ""
}

// isSameToken compares hashes, so that its time tells nothing of the token, not even the length.
func isSameToken(given, token string) bool {
	got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// session tells the console what to offer.
type session struct {
	Allowed []Action `json:"allowed"`
	// TakesToken is set if the right token would allow everything.
	TakesToken bool `json:"takes_token"`
	// Anonymous is set if the request sees only names, counts and states.
	Anonymous bool `json:"anonymous"`
}

func (h *handler) session(r *http.Request) (session, error) {
	s := session{Allowed: []Action{}, TakesToken: h.cfg.Token != ""}
	for _, action := range []Action{ActionRead, ActionShow, ActionTrip, ActionHold, ActionReset, ActionSkip, ActionPurge, ActionReplay, ActionDrop} {
		if _, err := h.authorize(r, action); err == nil {
			s.Allowed = append(s.Allowed, action)
		}
	}
	s.Anonymous = h.cfg.Authorize == nil && len(s.Allowed) == 0
	return s, nil
}
