package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/postgres"
)

const schema = `CREATE TABLE IF NOT EXISTS accounts (
	name text PRIMARY KEY, cents bigint NOT NULL DEFAULT 0, requested bigint NOT NULL DEFAULT 1, booked bigint NOT NULL DEFAULT 0)`

type bank struct {
	pool  *pgxpool.Pool
	store *postgres.Store
}

// transfer pays into an account, or with a negative amount out of it.
type transfer struct {
	Cents int32 `json:"cents"`
}

func (b bank) requestTransfer(w http.ResponseWriter, r *http.Request) {
	var t transfer
	if err := json.NewDecoder(r.Body).Decode(&t); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	ctx, name := r.Context(), r.PathValue("name")
	body, _ := json.Marshal(t) // a number always encodes
	err := pgx.BeginFunc(ctx, b.pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "INSERT INTO accounts (name) VALUES ($1) ON CONFLICT (name) DO UPDATE SET requested = accounts.requested + 1", name); err != nil {
			return err
		}
		// The account is the key, so that a withdrawal never overtakes the deposit that covers it.
		_, err := b.store.Add(ctx, tx, outbox.Message{Topic: "transfers", Key: name, Body: body})
		return err
	})
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

// book runs in the transaction that takes its message off the queue, and so books each transfer once.
func (b bank) book(ctx context.Context, tx pgx.Tx, m outbox.Message, t transfer) error {
	booked, err := tx.Exec(ctx, "UPDATE accounts SET cents = cents + $2, booked = booked + 1 WHERE name = $1 AND cents + $2 >= 0", m.Key, t.Cents)
	if err != nil || booked.RowsAffected() == 1 {
		return err
	}
	// An empty account is an answer, and no failure: an error would hold up the account's later transfers.
	_, err = b.store.Add(ctx, tx, outbox.Message{Topic: "declined", Key: m.Key, Body: m.Body})
	return err
}

// writeLetter stands in for a call of another service, which would go through a guard.
func writeLetter(_ context.Context, m outbox.Message, t transfer) error {
	_, err := fmt.Printf("Dear %s, you don't have %d cents.\n", m.Key, -t.Cents)
	return err
}

func (b bank) showAccount(w http.ResponseWriter, r *http.Request) {
	var cents, requested, booked int64
	row := b.pool.QueryRow(r.Context(), "SELECT cents, requested, booked FROM accounts WHERE name = $1", r.PathValue("name"))
	if err := row.Scan(&cents, &requested, &booked); err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	fmt.Fprintf(w, "%d cents, after %d of %d transfers\n", cents, booked, requested)
}
