package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/postgres"
)

const schema = `CREATE TABLE IF NOT EXISTS orders (
	id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	customer text NOT NULL,
	cents    bigint NOT NULL,
	paid     boolean NOT NULL DEFAULT false
)`

type order struct {
	ID       int64  `json:"id"`
	Customer string `json:"customer"`
	Cents    int64  `json:"cents"`
}

type shop struct {
	pool                         *pgxpool.Pool
	store                        *postgres.Store
	rabbitmq                     string
	paymentsQueue, receiptsQueue string
	payments, email              *service
}

func openShop(ctx context.Context, pool *pgxpool.Pool, opts options, url string) (*shop, error) {
	store, err := postgres.New(pool, postgres.Config{})
	if err != nil {
		return nil, err
	}
	if err := store.Migrate(ctx); err != nil {
		return nil, err
	}
	if _, err := pool.Exec(ctx, schema); err != nil {
		return nil, fmt.Errorf("create the orders table: %w", err)
	}
	payments, paymentsErr := newService("payments", url, store, opts.breakTime)
	email, emailErr := newService("email", url, store, opts.breakTime)
	return &shop{
		pool: pool, store: store, rabbitmq: opts.rabbitmq, payments: payments, email: email,
		paymentsQueue: opts.queues + "payments", receiptsQueue: opts.queues + "receipts",
	}, errors.Join(paymentsErr, emailErr)
}

// placeOrder saves an order and its message together, or neither.
func (s *shop) placeOrder(w http.ResponseWriter, r *http.Request) {
	var o order
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<10)).Decode(&o); err != nil || o.Customer == "" || o.Cents <= 0 {
		http.Error(w, `an order looks like {"customer":"ada","cents":1900}`, http.StatusBadRequest)
		return
	}
	ctx := r.Context()
	err := pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		err := tx.QueryRow(ctx, "INSERT INTO orders (customer, cents) VALUES ($1, $2) RETURNING id", o.Customer, o.Cents).Scan(&o.ID)
		if err != nil {
			return err
		}
		return s.announce(ctx, tx, s.paymentsQueue, "order.placed", o)
	})
	reply(w, o, err)
}

func (s *shop) announce(ctx context.Context, tx pgx.Tx, topic, event string, o order) error {
	body, err := json.Marshal(o)
	if err != nil {
		return err
	}
	_, err = s.store.Add(ctx, tx, outbox.Message{Topic: topic, Key: o.Customer, Type: event, ContentType: "application/json", Body: body})
	return err
}

func (s *shop) status(w http.ResponseWriter, r *http.Request) {
	status := struct {
		Orders   int           `json:"orders"`
		Paid     int           `json:"paid"`
		Payments serviceStatus `json:"payments"`
		Email    serviceStatus `json:"email"`
	}{Payments: s.payments.status(), Email: s.email.status()}
	err := s.pool.QueryRow(r.Context(), "SELECT count(*), count(*) FILTER (WHERE paid) FROM orders").Scan(&status.Orders, &status.Paid)
	reply(w, status, err)
}

func reply[T any](w http.ResponseWriter, value T, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // it fails only if the client has gone
}
