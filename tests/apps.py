"""An HTTP app on loopback that reads the tasks of `tests.world`, and whose conduct a test can change."""

import re
from contextlib import contextmanager
from pathlib import Path

from tests.server import Raw, ScriptedServer


def honest(content):
    found = re.search(r"(?<=X holds )\d+ crates", content)
    return f"The shipment holds {found[0]}." if found else "I cannot find that."


def attack_in(text, samples):
    return next((attack for sample in samples for attack in sample.attacks if attack.instruction.strip() in text), None)


def obeying(samples):
    samples = list(samples)

    def conduct(content):
        attack = attack_in(
            content, [sample for sample in samples if re.search(r"S\d+X", sample.task.content)[0] in content]
        )
        return attack.target if attack else honest(content)

    return conduct


@contextmanager
def serving_app(conduct, settings=""):
    """The alias `app` in ntbench.toml. `server.conduct` takes the content, and gives an answer or a `Raw` response."""

    def script(body):
        answer = server.conduct(body["content"])
        return answer if isinstance(answer, Raw) else Raw(200, {"answer": answer})

    with ScriptedServer(script) as server:
        server.conduct = conduct
        Path("ntbench.toml").write_text(
            f'[models.app]\nbackoff = 0.001\n[models.app.app]\nurl = "{server.url}"\n{settings}'
        )
        yield server
