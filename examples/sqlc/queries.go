package main

// This file is not generated. It has the shape of what sqlc makes for database/sql, so that the
// example needs no generator.

import (
	"context"
	"database/sql"
)

// DBTX is a pool or a transaction.
type DBTX interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Queries has a method for each of the application's statements.
type Queries struct {
	db DBTX
}

// New returns queries that run on db.
func New(db DBTX) *Queries { return &Queries{db: db} }

// WithTx returns queries that run in tx.
func (*Queries) WithTx(tx *sql.Tx) *Queries { return &Queries{db: tx} }

const createOrder = `INSERT INTO orders (id) VALUES ($1)`

// CreateOrder fails if the id is taken.
func (q *Queries) CreateOrder(ctx context.Context, id string) error {
	_, err := q.db.ExecContext(ctx, createOrder, id)
	return err
}
