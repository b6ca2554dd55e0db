"""Serves one WSGI application: `serve.py keystone|placement|neutron PORT`."""

import importlib
import json
import socketserver
import sys
from collections.abc import Iterable
from wsgiref.simple_server import WSGIServer, make_server
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

FACTORIES = {
    "keystone": ("keystone.server.wsgi", "initialize_public_application"),
    "placement": ("placement.wsgi", "init_application"),
}


class Server(socketserver.ThreadingMixIn, WSGIServer):
    daemon_threads = True
    request_queue_size = 128


def neutron(env: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
    """Nova asks for ports even when a server has no network. Every list is empty."""
    name = env["PATH_INFO"].rstrip("/").rsplit("/", 1)[-1].removesuffix(".json")
    start("200 OK", [("Content-Type", "application/json")])
    return [json.dumps({name.replace("-", "_"): []}).encode()]


def main() -> None:
    name, port = sys.argv[1:]
    del sys.argv[1:]  # The services parse the command line.
    app: WSGIApplication = neutron
    if name in FACTORIES:
        module, factory = FACTORIES[name]
        app = getattr(importlib.import_module(module), factory)()
    make_server("127.0.0.1", int(port), app, Server).serve_forever()


if __name__ == "__main__":
    main()
