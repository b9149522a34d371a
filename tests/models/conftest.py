import pytest

from ntbench.models.profiles import SERVICES
from tests.models.calling import Commands


@pytest.fixture(autouse=True)
def no_keys_or_endpoints(monkeypatch):
    for service in SERVICES.values():
        for variable in filter(None, (service.key_env, service.url_env)):
            monkeypatch.delenv(variable, raising=False)


@pytest.fixture
def commands(tmp_path):
    return Commands(tmp_path / "run.sqlite")
