// Command monolith is a small bank with no broker. A request only records a transfer's message, and
// a consumer books it after the commit, straight from the outbox. Run several to share the accounts.
//
//	DATABASE_URL=postgres://localhost/bank go run ./examples/monolith
//	curl -d '{"cents": 500}' localhost:8080/accounts/ada
//	curl -d '{"cents": -200}' localhost:8080/accounts/ada
//	curl localhost:8080/accounts/ada
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/stores/postgres"
)

func main() {
	listen := flag.String("listen", "localhost:8080", "the `address` to serve at")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Getenv("DATABASE_URL"), *listen)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url, listen string) error {
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return err
	}
	defer pool.Close()
	store, err := postgres.New(pool, postgres.Config{})
	if err != nil {
		return err
	}
	if err := store.Migrate(ctx); err != nil {
		return err
	}
	if _, err := pool.Exec(ctx, schema); err != nil {
		return err
	}
	b := bank{pool: pool, store: store}

	bookings, bookingsErr := consumer.New(store, consumer.FromStore(store, "transfers"), consumer.Config{
		Name: "bookings", Handlers: []consumer.Handler{{Handle: consumer.OnceJSON(store, b.book)}},
	})
	letters, lettersErr := consumer.New(store, consumer.FromStore(store, "declined"), consumer.Config{
		Name: "letters", Handlers: []consumer.Handler{{Handle: consumer.JSON(writeLetter)}},
	})
	if err := errors.Join(bookingsErr, lettersErr); err != nil {
		return err
	}

	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /accounts/{name}", b.requestTransfer)
	mux.HandleFunc("GET /accounts/{name}", b.showAccount)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	go func() { _ = server.Serve(listener) }()
	fmt.Printf("The bank is open at http://%s\n", listener.Addr())

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return bookings.Run(ctx) })
	group.Go(func() error { return letters.Run(ctx) })
	return group.Wait()
}
