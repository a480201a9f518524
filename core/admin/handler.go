package admin

import (
	"context"
	"embed"
	"errors"
	"net/http"
	"path"
	"strings"
	"time"
)

const (
	requestTimeout  = 30 * time.Second
	maxRequestBytes = 64 << 10

	// The console loads nothing from elsewhere, and the browser refuses to turn any string into markup.
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

//go:embed console openapi.yaml
var files embed.FS

// HandlerConfig configures [Admin.Handler]. With its zero value anyone who can reach the handler sees
// names, counts and states. Nobody may act, or see a key, an id, a body or the text of an error.
type HandlerConfig struct {
	// Token allows every action to the requests that bear it, as "Authorization: Bearer TOKEN".
	// Other requests see names, counts and states.
	Token string
	// Authorize, in place of a Token, decides on each action, reading included. It returns who is
	// asking, for the log, or an error to refuse. The console also asks it which buttons to offer.
	// Those whom it refuses [ActionRead] see only health's status.
	Authorize func(r *http.Request, action Action) (who string, err error)
	// AllowHosts are names by which the handler is called over loopback, as through a reverse proxy on
	// the same machine. A request there without the token is refused unless its Host is one of these,
	// localhost, this machine's name or an IP address. With Authorize, that decides instead.
	AllowHosts []string
	// Metrics, if set, is served at /metrics.
	Metrics http.Handler
}

// Handler serves the web console at /, and /healthz, /metrics and the API that /api/openapi.yaml
// describes. To mount it under a prefix, use [http.StripPrefix].
//
// A request has 30 s, and 64 KiB of body. A page of another origin can start no action.
func (a *Admin) Handler(cfg HandlerConfig) (http.Handler, error) {
	if cfg.Token != "" && cfg.Authorize != nil {
		return nil, errors.New("admin: both Token and Authorize are set")
	}
	hosts, err := newOwnHosts(cfg.AllowHosts)
	if err != nil {
		return nil, err
	}
	h := &handler{admin: a, cfg: cfg, hosts: hosts, mux: http.NewServeMux(), origins: http.NewCrossOriginProtection()}
	h.status, h.traffic, h.transitions = share(a.Status), share(a.traffic), share(a.Transitions)
	h.health = share(func(ctx context.Context) (checkup, error) { return a.checkup(ctx), nil })
	for pattern, route := range h.routes() {
		h.mux.Handle(pattern, route)
	}
	h.mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { serveFile(w, r, "console/index.html") })
	h.mux.HandleFunc("GET /console/{file}", func(w http.ResponseWriter, r *http.Request) {
		serveFile(w, r, "console/"+r.PathValue("file"))
	})
	return h, nil
}

type handler struct {
	admin   *Admin
	cfg     HandlerConfig
	hosts   ownHosts
	mux     *http.ServeMux
	origins *http.CrossOriginProtection

	status      *shared[Status]
	health      *shared[checkup]
	traffic     *shared[traffic]
	transitions *shared[[]Transition]
}

// routes is everything that openapi.yaml describes. An anonymous reader sees only what goes through public.go.
func (h *handler) routes() map[string]http.Handler {
	selecting := []string{"shelf_ids", "id", "topic", "subscription", "reason", "since", "until", "through", "only"}
	ifUnchanged := []string{"if_breaker", "if_since"}
	return map[string]http.Handler{
		"GET /healthz":             http.HandlerFunc(h.serveHealth),
		"GET /metrics":             http.HandlerFunc(h.serveMetrics),
		"GET /api/openapi.yaml":    http.HandlerFunc(serveDescription),
		"GET /api/session":         withoutQuery(respond(h.session)),
		"GET /api/status":          withoutQuery(h.read(respond(h.readStatus), publicRoute(h.readStatus, publicStatusOf))),
		"GET /api/traffic":         withoutQuery(h.read(respond(h.readTraffic), publicRoute(h.readTraffic, publicTrafficOf))),
		"GET /api/transitions":     withoutQuery(h.read(respond(h.readTransitions), publicRoute(h.readTransitions, publicTransitionsOf))),
		"POST /api/trip":           h.allow(ActionTrip, post(h.trip, ifUnchanged...)),
		"POST /api/hold":           h.allow(ActionHold, post(h.hold, ifUnchanged...)),
		"POST /api/reset":          h.allow(ActionReset, post(h.reset, ifUnchanged...)),
		"POST /api/skip":           h.allow(ActionSkip, post(h.skip, "id", "if_since")),
		"POST /api/purge":          h.allow(ActionPurge, post(h.purge, "through", "if_count")),
		"GET /api/dead":            h.read(respond(h.list), publicRoute(h.listByPublicFilters, publicListOf)),
		"GET /api/dead/{shelf_id}": h.allow(ActionShow, withoutQuery(respond(h.show))),
		"POST /api/dead/replay":    h.allow(ActionReplay, post(h.replay, selecting...)),
		"POST /api/dead/drop":      h.allow(ActionDrop, post(h.drop, selecting...)),
	}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// These fail only behind middleware that hides the connection, whose server then has the say.
	conn, deadline := http.NewResponseController(w), time.Now().Add(requestTimeout)
	_ = conn.SetReadDeadline(deadline)
	_ = conn.SetWriteDeadline(deadline.Add(requestTimeout))
	ctx, cancel := context.WithDeadline(r.Context(), deadline)
	defer cancel()
	r = r.Clone(ctx)
	r.Body = http.MaxBytesReader(w, r.Body, maxRequestBytes)

	w.Header().Set("Content-Security-Policy", contentPolicy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")

	// The console's links are relative, and so need a slash after the prefix.
	if requested, _, _ := strings.Cut(r.RequestURI, "?"); r.URL.Path == "" && !strings.HasSuffix(requested, "/") {
		w.Header().Set("Location", "./"+path.Base(requested)+"/")
		w.WriteHeader(http.StatusTemporaryRedirect)
		return
	}
	if !strings.HasPrefix(r.URL.Path, "/") { // that slash was stripped with the prefix
		r.URL.Path, r.URL.RawPath = "/"+r.URL.Path, "/"+r.URL.RawPath
	}
	// With a token, a foreign host still gets the console's files, so that people can sign in.
	if h.cfg.Token == "" && h.cfg.Authorize == nil && r.URL.Path != "/healthz" {
		if err := h.hosts.check(r); err != nil {
			writeError(w, err)
			return
		}
	}
	h.mux.ServeHTTP(w, r)
}

// serveHealth refuses nobody, since a probe that is refused gets its process restarted.
func (h *handler) serveHealth(w http.ResponseWriter, r *http.Request) {
	found, err := h.health.get(r.Context())
	code := http.StatusOK
	if err != nil || found.Status == Down {
		found.Status, code = Down, http.StatusServiceUnavailable
	}
	switch _, refused := h.authorize(r, ActionRead); {
	case refused == nil:
		writeJSON(w, code, found.Health)
	case h.checkAnonymous(r) == nil:
		writeJSON(w, code, publicHealthOf(found))
	default:
		writeJSON(w, code, Health{Status: found.Status})
	}
}

// serveMetrics has one view for all, since our labels hold only names and states.
func (h *handler) serveMetrics(w http.ResponseWriter, r *http.Request) {
	if _, refused := h.authorize(r, ActionRead); refused != nil {
		if err := h.checkAnonymous(r); err != nil {
			refuse(w, ActionRead, err)
			return
		}
	}
	if h.cfg.Metrics == nil {
		writeError(w, refusalError{http.StatusNotFound, "this process serves no metrics"})
		return
	}
	h.cfg.Metrics.ServeHTTP(w, r)
}

func serveDescription(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/yaml")
	serveFile(w, r, "openapi.yaml")
}

func serveFile(w http.ResponseWriter, r *http.Request, name string) {
	http.ServeFileFS(w, r, files, name)
}
