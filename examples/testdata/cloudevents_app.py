"""Reads each delivery with the CloudEvents SDK, and prints the event that it found."""

import json
import os

from cloudevents.core.bindings.http import HTTPMessage, from_http_event
from flask import Flask, request

app = Flask(__name__)


@app.post("/")
def handle() -> str:
    event = from_http_event(HTTPMessage(dict(request.headers), request.get_data()))
    found = [event.get_specversion(), event.get_type(), event.get_source(), event.get_id()]
    print("event", *found, event.get_time(), json.dumps(event.get_data(), default=repr), flush=True)
    return ""


app.run("127.0.0.1", int(os.environ["PORT"]))
