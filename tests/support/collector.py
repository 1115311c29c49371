"""An OTLP/HTTP collector on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Collected(NamedTuple):
    name: str
    attributes: dict
    raw: object

    @property
    def events(self):
        return [(event.name, plain(event.attributes)) for event in self.raw.events]


def plain(attributes):
    def value(given):
        found = getattr(given, given.WhichOneof("value"))
        return list(map(value, found.values)) if given.HasField("array_value") else found

    return {each.key: value(each.value) for each in attributes}


class Collector(ThreadingHTTPServer):
    """While `answering` is clear, it holds each request."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.bodies, self.posts, self.spans, self.resource = [], [], [], {}
        self.answering = threading.Event()
        self.answering.set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def tree(self, parent=b""):
        """Each span's name, or with children (name, children), in the order that they began."""
        own = (span for span in self.spans if span.raw.parent_span_id == parent)
        return [
            (span.name, below) if (below := self.tree(span.raw.span_id)) else span.name
            for span in sorted(own, key=lambda span: span.raw.start_time_unix_nano)
        ]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["content-length"]))
        server.posts.append((self.path, self.headers))
        server.answering.wait(60)
        server.bodies.append(body)
        for group in ExportTraceServiceRequest.FromString(body).resource_spans:
            server.resource = plain(group.resource.attributes)
            for span in (span for scope in group.scope_spans for span in scope.spans):
                server.spans.append(Collected(span.name, plain(span.attributes), span))
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()
