"""An OTLP/HTTP receiver, which also plays a model's endpoint."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

COMPLETION = {
    "choices": [{"message": {"content": "a secret reply"}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 11, "completion_tokens": 4},
}


class Span(NamedTuple):
    name: str
    trace_id: str
    id: str
    parent: str
    failed: bool
    attributes: dict
    service: str
    events: list
    start: int
    end: int


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.spans = []
        self.completions = 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def trace(self, trace_id):
        return [span for span in self.spans if span.trace_id == trace_id]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, reply = self.rfile.read(int(self.headers["Content-Length"])), b""
        if self.path == "/v1/traces":
            self.server.spans += list(_spans(ExportTraceServiceRequest.FromString(body)))
        else:
            self.server.completions += 1
            reply = json.dumps(COMPLETION).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_): ...


def _spans(request):
    for group in request.resource_spans:
        for span in (span for scope in group.scope_spans for span in scope.spans):
            yield Span(
                span.name,
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                span.status.code == span.status.STATUS_CODE_ERROR,
                _plain(span.attributes),
                _plain(group.resource.attributes)["service.name"],
                [event.name for event in span.events],
                span.start_time_unix_nano,
                span.end_time_unix_nano,
            )


def _plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}
