"""An order backend that takes each order exactly once, and replies with its number.

Moorline repeats a webhook's request until it has seen a 2xx, so a message can come twice: after
this process died between its commit and its response, for one. The message's `id` is the same each
time, and the line marked below makes the second time change nothing.
"""

import argparse
import json
import os
import sqlite3
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from standardwebhooks import Webhook, WebhookVerificationError

Json = dict[str, Any]

LARGEST_BODY = 4 * 1024 * 1024
SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS orders (
    number INTEGER PRIMARY KEY,
    message_id TEXT NOT NULL UNIQUE,
    customer TEXT NOT NULL,
    item TEXT NOT NULL
);
"""


def take_order(db: sqlite3.Connection, message_id: str, customer: str, item: str) -> int:
    """Gives the order's number, which is the same for a repeat."""
    db.execute(
        "INSERT INTO orders (message_id, customer, item) VALUES (?, ?, ?)"
        " ON CONFLICT (message_id) DO NOTHING",  # At least once becomes exactly once here.
        (message_id, customer, item),
    )
    row = db.execute("SELECT number FROM orders WHERE message_id = ?", (message_id,)).fetchone()
    return int(row[0])


def answer(db: sqlite3.Connection, messages: list[Json]) -> Json:
    """Replies to repeats too: the gateway may never have got the first response."""
    replies: list[Json] = []
    rejections: list[Json] = []
    for message in messages:
        data = message["data"]
        item = data.get("item") if isinstance(data, dict) else None
        if isinstance(item, str) and item and item.isprintable() and "from" in message:
            number = take_order(db, message["id"], message["from"], item)
            replies.append({"id": message["id"], "data": {"order": number}})
        else:
            reason = "an order needs a sender and an `item`"
            replies.append({"id": message["id"], "data": {"error": reason}})
            rejections.append({"id": message["id"], "reason": reason})
    return {"reply": replies, "reject": rejections}


class Server(ThreadingHTTPServer):
    def __init__(self, port: int, database: str, secret: str) -> None:
        self.database = database
        self.verifier = Webhook(secret)
        with closing(sqlite3.connect(database)) as db:
            db.executescript(SCHEMA)
        super().__init__(("127.0.0.1", port), Handler)


class Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or int(length) > LARGEST_BODY:
            return self.send_error(413, f"send a Content-Length of at most {LARGEST_BODY}")
        body = self.rfile.read(int(length))
        try:
            self.server.verifier.verify(body, dict(self.headers), json_parse=False)
        except WebhookVerificationError:
            return self.send_error(401, "the signature is wrong")
        # `int` refuses very long numbers, with which one client could fail a whole batch.
        messages = json.loads(body, parse_int=float)["messages"]

        # The inner `with` commits, so the orders are on disk before the response leaves.
        with closing(sqlite3.connect(self.server.database, timeout=10)) as db, db:
            db.execute("PRAGMA synchronous = FULL")
            response = json.dumps(answer(db, messages)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(response)))
        self.end_headers()
        self.wfile.write(response)


def main() -> None:
    parser = argparse.ArgumentParser(description="Takes orders from a Moorline webhook.")
    parser.add_argument("--port", type=int, default=7410)
    parser.add_argument("--database", default="orders.db")
    args = parser.parse_args()
    secret = os.environ.get("ORDERS_WEBHOOK_SECRET", "").strip()
    if not secret:
        parser.error("set ORDERS_WEBHOOK_SECRET to the secret that the gateway has")
    with Server(args.port, args.database, secret) as server:
        print(f"taking orders at http://127.0.0.1:{server.server_port}/", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
