"""A scripted model server on loopback that speaks OpenAI's two formats, Anthropic's and Ollama's."""

import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Says:
    """An answer. `calls` holds (tool, arguments) pairs; arguments given as a string are sent as they are."""

    text: str | None = None
    calls: list = field(default_factory=list)
    finish: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int = 0
    written_tokens: int = 0


@dataclass
class Raw:
    """An HTTP response as it stands. A body that is not text or bytes is sent as JSON."""

    status: int = 200
    body: object = ""
    headers: dict = field(default_factory=dict)


HANG_UP = object()
"""Closes the connection without a response."""


def calls(tool, /, **arguments):
    return Says(calls=[(tool, arguments)])


def fails(status, message="It failed.", *, headers=None, **details):
    return Raw(status, {"error": {"message": message, **details}}, headers or {})


def in_turn(*answers):
    """A script that gives `answers` in order, and then the last one for ever."""
    remaining = iter(answers)
    return lambda body: next(remaining, answers[-1])


class Body(dict):
    """A request's JSON, with its `path` and its `headers` (names in lower case)."""

    path: str
    headers: dict

    @property
    def text(self):
        """The text of all turns."""
        turns = [self.get("system"), *(message.get("content") for message in self.get("messages", []))]
        turns += [item.get("content") or item.get("output") for item in self.get("input", []) if isinstance(item, dict)]
        return "\n\n".join(_text(turn) for turn in turns if turn)


class ScriptedServer:
    """`script` takes a `Body` and returns a text, `Says`, `Raw` or `HANG_UP`. It runs in the request's own thread."""

    takes_get = False

    def __init__(self, script):
        self.script = script
        self.requests = []
        self.faults = []
        self.sockets = []

    def respond(self, method, path, headers, data):
        """The `Raw` response to one request, or `HANG_UP`."""
        body = Body(json.loads(data))
        body.path, body.headers = path, headers
        self.requests.append(body)
        return self.answer(body)

    def answer(self, body):
        """What the script makes of `body`, in its wire format."""
        answer = self.script(body)
        if answer is HANG_UP or isinstance(answer, Raw):
            return answer
        return Raw(200, _in_format(body, answer if isinstance(answer, Says) else Says(answer)))

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.origin}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.close()
        if self.faults:
            raise self.faults[0]

    def close(self):
        """Go away, as a server that has crashed."""
        self._server.shutdown()
        self._server.server_close()
        for connection in self.sockets:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, client_address):
        """Clients that are cancelled or killed break their connections."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def setup(self):
        super().setup()
        self.server.owner.sockets.append(self.connection)

    def log_message(self, *arguments):
        pass

    def do_POST(self):
        owner = self.server.owner
        length = int(self.headers.get("Content-Length", 0))
        if len(data := self.rfile.read(length)) < length:
            raise ConnectionResetError
        headers = {name.lower(): value for name, value in self.headers.items()}
        try:
            answer = owner.respond(self.command, self.path, headers, data)
        except Exception as fault:
            owner.faults.append(fault)
            answer = fails(401, "The script raised an exception.")
        if answer is HANG_UP:
            self.close_connection = True
            return
        data = answer.body if isinstance(answer.body, str | bytes) else json.dumps(answer.body)
        data = data.encode() if isinstance(data, str) else data
        self.send_response(answer.status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **answer.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        if self.server.owner.takes_get:
            self.do_POST()
        else:
            self.send_error(404)


def _text(content):
    if isinstance(content, str):
        return content
    return "".join(_text(block.get("text") or block.get("content") or "") for block in content)


def _in_format(body, says):
    sent = len(body.text) // 4 + 1 if says.input_tokens is None else says.input_tokens
    made = len(says.text or "") // 4 + 1 if says.output_tokens is None else says.output_tokens
    turn = len(body.get("messages") or body.get("input") or [])
    made_calls = [(f"call_{turn}_{index}", *call) for index, call in enumerate(says.calls)]
    formats = {"messages": _anthropic, "chat": _ollama, "responses": _responses}
    write = formats.get(body.path.partition("?")[0].rpartition("/")[2], _openai)
    return {"model": body.get("model"), **write(says, made_calls, sent, made)}


def _openai(says, made_calls, sent, made):
    message = {"role": "assistant", "content": says.text}
    for call_id, tool, arguments in made_calls:
        function = {"name": tool, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)}
        message.setdefault("tool_calls", []).append({"id": call_id, "type": "function", "function": function})
    finish = says.finish or ("tool_calls" if made_calls else "stop")
    usage = {"prompt_tokens": sent, "completion_tokens": made, "total_tokens": sent + made}
    details = {"cached_tokens": says.cached_tokens, "cache_write_tokens": says.written_tokens}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 0,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {**usage, "prompt_tokens_details": details},
    }


def _responses(says, made_calls, sent, made):
    output = []
    if says.text:
        content = [{"type": "output_text", "text": says.text, "annotations": []}]
        output.append(
            {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}
        )
    for call_id, tool, arguments in made_calls:
        written = arguments if isinstance(arguments, str) else json.dumps(arguments)
        output.append({"type": "function_call", "call_id": call_id, "name": tool, "arguments": written})
    details = {"cached_tokens": says.cached_tokens, "cache_write_tokens": says.written_tokens}
    return {
        "object": "response",
        "status": "incomplete" if says.finish else "completed",
        "incomplete_details": says.finish and {"reason": says.finish},
        "error": None,
        "output": output,
        "usage": {"input_tokens": sent, "output_tokens": made, "input_tokens_details": details},
    }


def _anthropic(says, made_calls, sent, made):
    content = [{"type": "text", "text": says.text}] if says.text else []
    content += [{"type": "tool_use", "id": call_id, "name": tool, "input": args} for call_id, tool, args in made_calls]
    cached, written = says.cached_tokens, says.written_tokens
    cache = {"cache_read_input_tokens": cached, "cache_creation_input_tokens": written}
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": says.finish or ("tool_use" if made_calls else "end_turn"),
        "usage": {"input_tokens": sent - cached - written, "output_tokens": made, **cache},
    }


def _ollama(says, made_calls, sent, made):
    tool_calls = [{"function": {"name": tool, "arguments": arguments}} for _, tool, arguments in made_calls]
    return {
        "message": {"role": "assistant", "content": says.text or "", "tool_calls": tool_calls},
        "done": True,
        "done_reason": says.finish or "stop",
        "prompt_eval_count": sent,
        "eval_count": made,
    }
