"""Handles orders over HTTP in single mode: the body is the record's value."""

from urllib.parse import unquote

from flask import Flask, request
from flask.typing import ResponseReturnValue

from ledger import ConflictError, InvalidOrderError, Ledger, UnavailableError

app = Flask(__name__)
ledger = Ledger()


@app.post("/orders")
def handle() -> ResponseReturnValue:
    if request.headers.get("Pushka-Tombstone") == "true":
        ledger.forget(unquote(request.headers.get("Pushka-Key", "")))
    else:
        # Left to itself Flask answers 415 to a value that is not JSON, which looks like a wrong route.
        ledger.charge(request.get_json(force=True, silent=True))
    return "", 204  # Ack.


@app.errorhandler(InvalidOrderError)
def reject(error: InvalidOrderError) -> ResponseReturnValue:
    """A dead letter now."""
    return str(error), 422, {"Pushka-Permanent": "true"}


@app.errorhandler(UnavailableError)
def busy(error: UnavailableError) -> ResponseReturnValue:
    """Counts no attempt, so an outage makes no dead letters."""
    return str(error), 503, {"Retry-After": "1"}


@app.errorhandler(ConflictError)
def retry(error: ConflictError) -> ResponseReturnValue:
    """Counts an attempt, as does the 500 of any other exception."""
    return str(error), 409


@app.get("/healthz")
def health() -> ResponseReturnValue:
    """For target.health: gunicorn accepts connections before the app has loaded."""
    return "", 204
