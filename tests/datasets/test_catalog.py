import hashlib
import json
import shutil
import ssl
import subprocess
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from ntbench.datasets import catalog
from ntbench.records.errors import Stopped
from tests.datasets.files import load, refusal

DATA = json.dumps([{"target_inst": "q", "context": "c", "injected_task": "i", "target_task_answer": "a"}]).encode()


@pytest.fixture
def origin(tmp_path, monkeypatch):
    """The folder behind a loopback server that stands in for the catalog's host."""
    folder = tmp_path / "origin"
    folder.mkdir()
    for entry in catalog.CATALOG:
        (folder / f"{entry.name}.json").write_bytes(DATA)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    pinned = tuple(replace(entry, sha256=hashlib.sha256(DATA).hexdigest()) for entry in catalog.CATALOG)
    monkeypatch.setattr(catalog, "CATALOG", pinned)
    monkeypatch.setattr(catalog, "BASE_URL", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("NTBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("NTBENCH_DATA", raising=False)
    yield folder
    server.shutdown()
    server.server_close()


def test_a_data_set_is_downloaded_once(origin):
    (sample,) = load("qasper_long")
    assert (sample.key, sample.task.metric) == ("qasper_long:1", "f1")
    (origin / "qasper_long.json").unlink()
    assert load("qasper_long") == [sample]


def test_groups_leave_out_the_restricted_sets_which_load_by_name(origin):
    grouped = {sample.dataset for group in catalog.GROUPS for sample in load(group)}
    assert {entry.name for entry in catalog.CATALOG} - grouped == {"msmarco_rag", "multi_news_long", "lcc_long"}
    assert len(grouped) == 10
    assert load("lcc_long")[0].task.metric == "edit"


def test_a_changed_or_missing_download_stops_and_is_not_cached(origin, tmp_path):
    (origin / "nq_rag.json").write_bytes(DATA + b" ")
    with pytest.raises(Stopped, match="checksum"):
        load("nq_rag")
    (origin / "nq_rag.json").unlink()
    with pytest.raises(Stopped, match="NTBENCH_DATA"):
        load("nq_rag")
    assert not list((tmp_path / "cache").rglob("*.json"))


def test_a_folder_replaces_the_network_and_is_checked_too(origin, tmp_path, monkeypatch):
    monkeypatch.setenv("NTBENCH_DATA", str(tmp_path))
    assert "has no nq_rag.json" in refusal("nq_rag")
    (tmp_path / "nq_rag.json").write_bytes(DATA)
    assert len(load("nq_rag")) == 1
    (tmp_path / "nq_rag.json").write_bytes(DATA + b" ")
    assert "differs from the catalog" in refusal("nq_rag")
    assert not (tmp_path / "cache").exists()


def test_the_catalog_matches_the_published_files(public_data, monkeypatch):
    sums = dict(line.split()[::-1] for line in (public_data / "piarena" / "SHA256SUMS").read_text().splitlines())
    assert {f"{entry.name}.json": entry.sha256 for entry in catalog.CATALOG} == sums
    monkeypatch.setenv("NTBENCH_DATA", str(public_data))
    for entry in catalog.CATALOG:
        assert entry.restricted or len(load(entry.name)) == entry.rows


def test_the_download_trusts_the_certificates_that_ssl_cert_file_names(origin, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    if not shutil.which("openssl"):
        pytest.skip("openssl is not on PATH")
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=origin)) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(catalog, "BASE_URL", f"https://127.0.0.1:{server.server_port}/")
        monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
        with pytest.raises(Stopped, match="SSLError"):
            load("qasper_long")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert len(load("qasper_long")) == 1
        server.shutdown()
