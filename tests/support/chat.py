"""An OpenAI-compatible server on loopback, which answers from a script."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DROP = "drop the connection"
TOKENS = 110  # of each answer

KILN_MODEL = """
from truetwin.explore import Simulator, unknown

class Guess(Simulator):
    rate = unknown(0.001, 0.1)

    def mechanisms(self):
        if self["plate"]["on"] and self["tile"].touches(self["plate"]):
            self["tile"]["heat"] += self.rate
"""
KILN_PLANNING = """
def bake(sim, steps):
    return [Pick("tile"), Place(0.55, 0.1, 0.03), Push("button"), Wait(steps), Push("button")]

bench.fit(quiet=True)
def heat(steps):
    return bench.rehearse(bake(None, steps), draws=1).outcomes[0].final["tile"]["heat"]
steps = min(range(0, 120, 3), key=lambda own: abs(heat(own) - 0.9))
print(*map(repr, bake(None, steps)), sep="\\n")
"""
KILN_TRIAL = ["Wait(16)", 'Pick("tile")', "Place(0.55, 0.1, 0.03)", "Push(button)", "Wait(35)"]


def call(name, arguments=None, **keywords):
    """Return a message with one tool call. `arguments` may be any text."""
    text = json.dumps(keywords) if arguments is None else arguments
    function = {"name": name, "arguments": text}
    return {"content": None, "tool_calls": [{"type": "function", "function": function}]}


def last_plan(request):
    """Execute the plan that the last tool printed."""
    return call("execute_plan", plan=request["messages"][-1]["content"].splitlines())


@contextmanager
def scripted(*script):
    """Yield the base URL and the requests. A line is a message, a status, DROP or a function."""
    lines, requests = iter(script), []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append({**request, "path": self.path, "key": self.headers["Authorization"]})
            line = next(lines, 400)
            line = line(request) if callable(line) else line
            if isinstance(line, int):
                self.send(line, json.dumps({"error": {"message": "as scripted"}}))
            elif line != DROP:
                self.send(200, line if isinstance(line, str) else self.completion(line))

        def completion(self, line):
            for k, own in enumerate(line.get("tool_calls", ())):
                own["id"] = f"call_{len(requests)}_{k}"
            choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **line}}
            usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": TOKENS}
            head = {"id": "1", "object": "chat.completion", "created": 1, "model": "scripted"}
            return json.dumps({**head, "choices": [choice], "usage": usage})

        def send(self, status, text):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()
