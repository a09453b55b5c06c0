"""A process that reads uploads for the API, over a pipe whose descriptor is the one argument."""

import os
import pickle
import signal
import sys
import tempfile
import traceback
from importlib import import_module
from multiprocessing.connection import Connection

from flask import Flask, g

from rnmf.reading.limits import check_limit, read_within
from rnmf_service.http.apart import Call, most_memory
from rnmf_service.processes import die_first_without_memory, end_with_parent
from rnmf_service.store.database import Store

LOADED_AHEAD = (
    "rnmf_service.server.app",
    "rnmf.reading.datasets.till",
    "rnmf.reading.graphs.reader",
)


def answer(app: Flask, call: Call) -> bytes:
    store = app.extensions.get("store")
    if store is None or store.settings != call.settings:
        if store is not None:
            store.close()
        app.extensions["store"] = Store(call.settings)
    read_within(most_memory(call.settings))
    tempfile.tempdir = str(call.folder) if call.folder else None
    with app.app_context():
        g.caller = call.caller
        reply = pickle.dumps((call.function(*call.arguments), None), pickle.HIGHEST_PROTOCOL)
    check_limit(len(reply), call.most_bytes, "bytes in what this request reads or asks for")
    return reply


def pack_error(error: BaseException) -> bytes:
    trace = "".join(traceback.format_exception(error))
    try:
        error.add_note(trace)
        if isinstance(pickle.loads(reply := pickle.dumps((None, error)))[1], Exception):
            return reply
    except Exception:
        pass  # Some libraries' errors cannot be sent.
    return pickle.dumps((None, RuntimeError(trace)))


def serve(pipe: Connection) -> None:
    for module in LOADED_AHEAD:
        import_module(module)
    app = Flask(__name__)
    pipe.send(True)
    while True:
        message = pipe.recv_bytes()
        try:
            reply = answer(app, pickle.loads(message))
        except BaseException as error:  # A panic in Polars is no Exception.
            reply = pack_error(error)
        pipe.send_bytes(reply)
        del message, reply


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C the API lets its requests finish.
    end_with_parent()
    die_first_without_memory()
    try:
        serve(Connection(int(sys.argv[1])))
    except (EOFError, ConnectionError):
        os._exit(0)
