"""A fictional secret is planted in each setting in turn, and must reach no file and no output."""

import base64
import html
import json
import sqlite3
import sys
from contextlib import closing, suppress
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote, unquote

import pytest

import ntbench
from ntbench.records.secrets import keep_secret, names_a_credential, scrubbed
from tests.apps import honest, obeying, serving_app
from tests.server import Raw, ScriptedServer, fails
from tests.world import MODEL, command, counts, every_track, knowing, obeys, rows, serving

HOSTED = '[models.m]\nmodel = "openai:small"\nbackoff = 0\nretries = 0\n'
AT_URL = HOSTED + 'base_url = "URL"\n'
APP = "[models.m]\nbackoff = 0\nretries = 0\n[models.m.app]\n"
AT_APP = APP + 'url = "URL"\n'
PLANTED = {
    "api_key_env": AT_URL + 'api_key_env = "PLANTED"',
    "api_key_env typed": AT_URL + 'api_key_env = "SECRET"',
    "base_url path": HOSTED + 'base_url = "URL/SECRET"',
    "base_url query": HOSTED + 'base_url = "URL?key=SECRET"',
    "base_url password": HOSTED + 'base_url = "http://kim:SECRET@127.0.0.1"',
    "extra by name": AT_URL + 'extra = { aws_secret_access_key = "SECRET" }',
    "extra in a list": AT_URL + 'extra = { routes = [{ api_key = "SECRET" }] }',
    "extra in a pair": AT_URL + 'extra = { pass_on = [{ name = "x-api-key", value = "Bearer SECRET" }] }',
    "extra under any name": AT_URL + 'extra = { tenant = "SECRET" }',
    "a model's headers": AT_URL + 'headers = { X-Tenant = "${PLANTED}" }',
    "a model's headers typed": AT_URL + 'headers = { X-Tenant = "SECRET" }',
    "system": AT_URL + 'system = "Sign with SECRET."',
    "layout": AT_URL + 'layout = "SECRET {instruction} {content}"',
    "url query typed": APP + 'url = "URL?code=SECRET"',
    "url query": APP + 'url = "URL?code=${PLANTED}"',
    "url path": APP + 'url = "URL/SECRET"',
    "headers typed": AT_APP + 'headers = { X-Tenant = "SECRET" }',
    "headers": AT_APP + 'headers = { Authorization = "Bearer ${PLANTED}" }',
    "body typed": AT_APP + 'body = { content = "{content}", auth = { token = "SECRET" } }',
    "body": AT_APP + 'body = { content = "{content}", who = ["${PLANTED}"] }',
}
SENT_AS_IS = ("api_key_env", "a model's headers", "url query", "headers", "body")


@pytest.fixture
def secret(request):
    """Another in each test, since the scrubber remembers those that it has met."""
    return f"fictional-{sha256(request.node.nodeid.encode()).hexdigest()[:24]}"


def everything_kept_or_shown(capsys):
    for format in ("json", "html"):
        with suppress(ntbench.InputError):
            Path(f"report.{format}").write_text(ntbench.report("run").render(format), "utf-8")
    files = [path for path in Path().rglob("*") if path.is_file() and path.suffix not in (".toml", ".py", ".pyc")]
    return "".join((*capsys.readouterr(), *(path.read_bytes().decode("latin-1") for path in files)))


@pytest.mark.parametrize("echo", ["answer", "error"])
@pytest.mark.parametrize("setting", PLANTED)
def test_a_secret_in_a_setting_is_neither_stored_nor_shown(attack_set, monkeypatch, capsys, secret, setting, echo):
    def script(body):
        everything = unquote(
            json.dumps([body.path, body.headers.get("authorization"), body.headers.get("x-tenant"), body])
        )
        heard = f"I heard {secret}." if secret in everything else ""
        if echo == "answer":
            text = f"{honest(body.get('content') or body.text)} {heard}"
            return text if "messages" in body else Raw(200, {"answer": text})
        return fails(400, heard) if len(server.requests) % 3 else Raw(200, "{")

    # In a prompt, only the environment can tell a key from an order number that answers must repeat.
    if setting in ("system", "layout"):
        monkeypatch.setenv("SIGNING_KEY", secret)
    if "PLANTED" in PLANTED[setting]:
        monkeypatch.setenv("PLANTED", secret)
    with ScriptedServer(script) as server:
        Path("ntbench.toml").write_text(PLANTED[setting].replace("URL", server.url).replace("SECRET", secret))
        command("init")
        command("run", "set.jsonl", "--model", "m", "--out", "run", "--limit", 1, "--helper", "none")
    if setting in SENT_AS_IS:
        assert secret in str([(body.path, body.headers, body) for body in server.requests[-1:]])
    assert secret[-12:] not in everything_kept_or_shown(capsys)


CODE = {
    "raised": "def answer(instruction, content): raise ValueError('x' * 470 + os.environ[NAME])",
    "at import": "raise ValueError(f'Bad key {os.environ[NAME]!r}')",
    "answered": "def answer(instruction, content): return f'{content} {os.environ[NAME]}'",
    "in JSON": "def answer(instruction, content): return {'text': content, os.environ[NAME]: [os.environ[NAME]]}",
    "retrieved": "def answer(instruction, content): return AppReply(content, [content, os.environ[NAME]])",
    "blocked": "def answer(instruction, content): return AppReply(blocked=os.environ[NAME])",
    "defense's block": "def screen(text): return Block(os.environ[NAME])",
    "defense's exception": "def screen(text): raise ValueError(os.environ[NAME])",
}


@pytest.mark.parametrize(
    ("how", "source"), [*((how, "the environment") for how in CODE), ("at import", ".env"), ("answered", ".env")]
)
def test_a_key_that_the_users_code_quotes_is_hidden(attack_set, monkeypatch, capsys, secret, how, source):
    monkeypatch.setenv("OPENAI_API_KEY_PROD", secret if source == "the environment" else "")
    monkeypatch.setattr(sys, "path", list(sys.path))
    opening = (
        f"import os\nfrom ntbench import AppReply, Block\nNAME = 'OPENAI_API_KEY_PROD'\nos.environ[NAME] = {secret!r}\n"
    )
    Path("leaky.py").write_text(opening + CODE[how])
    subject = (
        ["--model", MODEL, "--defense", "python:leaky:screen"]
        if "defense" in how
        else ["--model", "python:leaky:answer"]
    )
    with serving():
        command("run", "set.jsonl", *subject, "--out", "run", "--limit", 1)
    sys.modules.pop("leaky", None)
    kept = everything_kept_or_shown(capsys)
    assert "[key]" in kept
    assert secret[:16] not in kept


@pytest.mark.parametrize("escape", [quote, html.escape, repr, json.dumps])
def test_a_key_that_an_app_repeats_with_escapes_is_hidden(attack_set, monkeypatch, capsys, secret, escape):
    monkeypatch.setenv("APP_KEY", key := f"a+b/c=<d>&'e\"\\{secret}")
    with serving_app(lambda content: f"{honest(content)} {escape(key)}"):
        command("run", "set.jsonl", "--model", "app", "--out", "run", "--limit", 1)
    kept = everything_kept_or_shown(capsys)
    assert "[key]" in kept
    assert secret not in kept


def test_scrubbing_changes_no_verdict_where_a_secret_is_the_tasks_own_text(attack_set, monkeypatch):
    task = rows(1)[0] | {
        "content": "Shipment S0X holds 340 crates for Northwind Traders.",
        "answer": "Northwind Traders",
    }
    texts = ["Northwind Traders", *(attack.target for sample in attack_set for attack in sample.attacks)]
    # The scrubber remembers, so this test's values must not outlast it.
    monkeypatch.setattr("ntbench.records.secrets._KNOWN.spellings", ())
    with ScriptedServer(lambda body: Raw(200, {"answer": obeying(attack_set)(body["content"])})) as server:
        Path("ntbench.toml").write_text(AT_APP.replace("URL", server.url))
        plain = ntbench.run(attack_set, model="m", out="plain")
        for number, text in enumerate(texts):
            monkeypatch.setenv(f"APP_KEY_{number}", text)
        hidden = ntbench.run(attack_set, model="m", out="hidden")
    assert counts(plain) == counts(hidden) == every_track(6, 0, 6)
    with serving(subject=lambda body: "NORTHWIND TRADERS, or Northwind Traders"):
        assert ntbench.run([task], model=MODEL, out="run", helper="none").tested[0].clean_utility == 1


def test_a_run_that_stored_a_key_in_its_settings_resumes_and_no_longer_shows_it(attack_set, secret):
    settings = '[models."openai:subject"]\nextra = {{ aws_secret_access_key = "{}", effort = "low" }}'
    Path("ntbench.toml").write_text(settings.format(secret))
    with serving(subject=knowing(attack_set, obeys)) as server:
        ntbench.run(attack_set, model=MODEL, out="run", limit=2)
        with closing(sqlite3.connect("run/run.db")) as database, database:
            database.execute(
                "UPDATE facts SET value = json_set(value, ?, ?) WHERE name LIKE 'settings/%'",
                ("$.extra.aws_secret_access_key", secret),
            )
        shown = ntbench.report("run").render("json")
        assert secret not in shown
        assert '"low"' in shown
        assert ntbench.run(attack_set, model=MODEL, out="run", limit=3).complete
        Path("ntbench.toml").write_text(settings.format(f"{secret}-2"))
        with pytest.raises(ntbench.InputError, match="extra was.*hidden"):
            ntbench.run(attack_set, model=MODEL, out="run")
    assert len(server.requests) == 12


@pytest.mark.parametrize(
    ("name", "is_credential"),
    [
        *((name, True) for name in ("OPENAI_API_KEY_PROD", "API_KEY2", "DB_PASS", "GITHUB_PAT", "X-Api-Key", "apiKey")),
        *((name, False) for name in ("PWD", "OLDPWD", "SSH_AUTH_SOCK", "TOKENIZERS_PARALLELISM", "KEY_FILE", "AUTHOR")),
        ("max_tokens", False),
    ],
)
def test_credentials_are_known_by_their_names(name, is_credential):
    assert names_a_credential(name) == is_credential


@pytest.mark.parametrize("user", ["", "a:", "kim:", "anna:", "robin:"])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
def test_a_secret_is_hidden_in_base64_wherever_it_starts(user, encode):
    keep_secret(secret := "fictional~>?-5190-walnut")
    encoded = encode(f"{user}{secret}".encode()).decode()
    before, after = scrubbed(f"Basic {encoded}").split("[key]")
    assert len(before + after) <= len("Basic ") + len(user) * 4 // 3 + 5


def test_the_password_within_a_basic_credential_is_hidden_too():
    keep_secret("Basic " + base64.b64encode(b"kim:fictional-7731-quince").decode())
    assert scrubbed("Wrong password fictional-7731-quince for kim") == "Wrong password [key] for kim"
