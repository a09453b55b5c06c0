"""A link to a server on loopback that delays each direction, as a network would."""

import multiprocessing
import socket
import threading
import time
from contextlib import contextmanager, suppress
from queue import SimpleQueue


@contextmanager
def delayed(port, seconds):
    """Give a port that leads to `port`. The relay is a process of its own."""
    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        context = multiprocessing.get_context("fork")
        relay = context.Process(target=_serve, args=(listener, port, seconds), daemon=True)
        relay.start()
        try:
            yield listener.getsockname()[1]
        finally:
            relay.kill()
            relay.join()


def _serve(listener, port, seconds):
    while True:
        ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
        for source, sink in (ends, ends[::-1]):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            in_flight = SimpleQueue()
            threading.Thread(target=_take, args=(source, in_flight, seconds)).start()
            threading.Thread(target=_deliver, args=(in_flight, sink)).start()


def _take(source, in_flight, seconds):
    with suppress(OSError):
        while data := source.recv(2**18):
            in_flight.put((time.monotonic() + seconds, data))
    in_flight.put(None)


def _deliver(in_flight, sink):
    with suppress(OSError):
        for due, data in iter(in_flight.get, None):
            if (early := due - time.monotonic()) > 0:
                time.sleep(early)
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
