"""What an installation from a wheel or a git URL holds."""

from pathlib import Path
from zipfile import ZipFile

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_module_and_data_file(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    files = [path for path in (ROOT / "src/ntbench").rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    expected = {path.relative_to(ROOT / "src").as_posix() for path in files}
    assert "ntbench/api/demo_adapter/adapter_model.safetensors" in expected
    with ZipFile(wheel) as archive:
        assert expected - set(archive.namelist()) == set()
