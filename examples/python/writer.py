"""Saves each order and its message in one SQLite transaction, with the outbox's public INSERT.

An order whose id is taken rolls back, and so its message is never published.

    outfuse migrate --store sqlite:shop.db
    python3 examples/python/writer.py shop.db A B A
    outfuse relay --store sqlite:shop.db --to http://localhost:9000/hooks --once
"""

import contextlib
import json
import sqlite3
import sys


def place_order(db, order_id):
    with db:  # commits, or rolls back after an exception
        db.execute(
            "INSERT INTO outfuse_messages (topic, message_key, type, content_type, headers, body)"
            " VALUES ('orders', ?, 'order.placed', 'application/json', ?, ?)",
            (order_id, json.dumps({"origin": "python"}), json.dumps({"id": order_id}).encode()),
        )
        db.execute("INSERT INTO orders (id) VALUES (?)", (order_id,))


def main(path, *order_ids):
    # A relay writes to the same file, so take the write lock at the start, and wait for it.
    with contextlib.closing(sqlite3.connect(path, timeout=30, isolation_level="IMMEDIATE")) as db:
        db.execute("CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY)")
        for order_id in order_ids:
            try:
                place_order(db, order_id)
            except sqlite3.IntegrityError as error:
                print(f"order {order_id} was not placed: {error}", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
