"""A tab of headless Firefox, with a few of the methods of Playwright's page.

Playwright cannot open a page in Debian's Firefox, so this speaks WebDriver BiDi to it.
"""

import json
import re
import subprocess
from contextlib import contextmanager
from itertools import count

from websockets.sync.client import connect

_TIMEOUT = 30


class Tab:
    def __init__(self, socket):
        self._socket, self._ids = socket, count()
        self.faults = []
        """The errors that scripts threw or logged."""
        self._send("session.new", capabilities={})
        self._send("session.subscribe", events=["log.entryAdded"])
        self._context = self._send("browsingContext.create", type="tab")["context"]

    def goto(self, url):
        self._send("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def reload(self):
        self._send("browsingContext.reload", context=self._context, wait="complete")

    def set_viewport_size(self, size):
        self._send("browsingContext.setViewport", context=self._context, viewport=size)

    def evaluate(self, expression):
        wrapped = f"(async () => JSON.stringify((await ({expression})) ?? null))()"
        done = self._send("script.evaluate", expression=wrapped, target={"context": self._context}, awaitPromise=True)
        assert done["type"] == "success", done["exceptionDetails"]["text"]
        return json.loads(done["result"]["value"])

    def wait_for_function(self, function):
        look = f"const look = () => ({function})() ? done() : setTimeout(look, 20); look();"
        self.evaluate(f"new Promise((done) => {{ {look} }})")

    def click(self, selector):
        """A real click of the mouse on the first element that fits a CSS selector."""
        found = f"document.querySelector({json.dumps(selector)})"
        self.wait_for_function(f"() => {found}")
        box = self.evaluate(f"({found}.scrollIntoView({{ block: 'center' }}), {found}.getClientRects()[0])")
        move = {"type": "pointerMove", "x": int(box["x"] + box["width"] / 2), "y": int(box["y"] + box["height"] / 2)}
        self._act("pointer", [move, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}])

    def type(self, selector, text):
        self.click(selector)
        self._act("key", [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")])

    def _act(self, device, actions):
        sources = [{"type": device, "id": device, "actions": actions}]
        self._send("input.performActions", context=self._context, actions=sources)

    def _send(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(_TIMEOUT)))["type"] == "event":
            if message["params"].get("level") == "error":
                self.faults.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]


@contextmanager
def firefox_tab(program, profile):
    """Start `program` with an empty folder as its `profile`. It looks up no host name."""
    (profile / "user.js").write_text('user_pref("network.dns.disabled", true);\nuser_pref("network.proxy.type", 0);\n')
    arguments = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0", "about:blank"]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(filter(None, (re.search(r"BiDi listening on (ws://\S+)", line) for line in process.stderr)))
            with connect(f"{address[1]}/session", proxy=None, max_size=None) as socket:
                yield Tab(socket)
        finally:
            process.kill()
