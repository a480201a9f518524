package main

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/guard"
)

// service is both ends of a dependency: the shop's guarded client, and a server that stands in for
// another company's.
type service struct {
	name, url string
	guard     *guard.Guard
	client    *http.Client

	mu      sync.Mutex
	off     bool
	done    map[string]bool // by idempotency key
	refused int
}

func newService(name, url string, store breaker.Store, breakTime time.Duration) (*service, error) {
	g, err := guard.New(name, store, guard.Config{Cooldown: breakTime, Timeout: 5 * time.Second})
	if err != nil {
		return nil, err
	}
	return &service{name: name, url: url, guard: g, client: &http.Client{Transport: g.RoundTripper(nil)}, done: make(map[string]bool)}, nil
}

func (s *service) call(ctx context.Context, idempotencyKey string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url+"/services/"+s.name, nil)
	if err != nil {
		return err
	}
	req.Header.Set("Idempotency-Key", idempotencyKey)
	reply, err := s.client.Do(req)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", s.name, reply.Status)
	}
	return nil
}

func (s *service) mount(mux *http.ServeMux) {
	mux.HandleFunc("POST /services/"+s.name, s.serve)
	mux.HandleFunc("POST /switch/"+s.name+"/on", func(http.ResponseWriter, *http.Request) { s.setOff(false) })
	mux.HandleFunc("POST /switch/"+s.name+"/off", func(http.ResponseWriter, *http.Request) { s.setOff(true) })
}

func (s *service) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.off {
		s.refused++
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	s.done[r.Header.Get("Idempotency-Key")] = true
}

func (s *service) setOff(off bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.off = off
}

type serviceStatus struct {
	Breaker breaker.State `json:"breaker"`
	Done    int           `json:"done"`
	Refused int           `json:"refused"`
}

func (s *service) status() serviceStatus {
	state := s.guard.Status().State
	s.mu.Lock()
	defer s.mu.Unlock()
	return serviceStatus{Breaker: state, Done: len(s.done), Refused: s.refused}
}
