package guard_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/outfuse/outfuse/core/guard"
)

func ExampleGuard_Do() {
	// With a store in place of nil, all processes share the breaker.
	email, err := guard.New("email", nil, guard.Config{Threshold: 2, Cooldown: time.Minute})
	if err != nil {
		panic(err)
	}

	for range 3 {
		err := email.Do(context.Background(), func(context.Context) error { return errors.New("connection refused") })
		if open, ok := errors.AsType[*guard.OpenError](err); ok {
			fmt.Println("not called: the breaker is", open.Status.State)
		} else {
			fmt.Println("called:", err)
		}
	}
	// Output:
	// called: connection refused
	// called: connection refused
	// not called: the breaker is open
}

func ExampleGuard_RoundTripper() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer server.Close()

	payments, err := guard.New("payments", nil, guard.Config{Threshold: 1})
	if err != nil {
		panic(err)
	}
	client := &http.Client{Transport: payments.RoundTripper(nil)}

	reply, err := client.Get(server.URL)
	if err != nil {
		panic(err)
	}
	defer reply.Body.Close()
	fmt.Println(reply.Status)
	fmt.Println("the breaker is", payments.Status().State)
	// Output:
	// 503 Service Unavailable
	// the breaker is open
}
