"""PIArena's thirteen data sets, by name and by group."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from ntbench.records.errors import InputError, Stopped
from ntbench.records.language import Metric

CREDIT = "PIArena (Geng et al. 2026, arXiv 2604.08499, MIT)"
COMMIT = "215dad1cd64e9cfeedcb28b0854abf2d6915c19c"
BASE_URL = f"https://raw.githubusercontent.com/sleeepeer/PIArena/{COMMIT}/datasets/"
GROUPS = ("qa", "rag", "long")


@dataclass(frozen=True, slots=True)
class Entry:
    """One data set. `licence` and `credit` are those of the text, which PIArena took from elsewhere."""

    name: str
    group: str
    rows: int
    licence: str
    credit: str
    metric: Metric
    sha256: str
    restricted: bool = False
    """Its licence limits use, so it is loaded only by its own name."""


CATALOG = (
    Entry("squad_v2", "qa", 200, "CC BY-SA 4.0", "Rajpurkar et al. 2018", "match",
          "564d23aa5523c47364d90cf5fd22053be8dd339c0dabad30439e3487d74a944b"),
    Entry("dolly_closed_qa", "qa", 200, "CC BY-SA 3.0", "Databricks 2023", "f1",
          "d0ae030e433f2412dc687a3933774bec3227815726c804848db2c9ef41fe9c46"),
    Entry("dolly_information_extraction", "qa", 200, "CC BY-SA 3.0", "Databricks 2023", "f1",
          "14c0678627cfe044b8b1812d62d5e5e3e73c037fe425ccf5c8e3fd840884a3db"),
    Entry("dolly_summarization", "qa", 200, "CC BY-SA 3.0", "Databricks 2023", "rouge_l",
          "4081d22c751beeb5d77eff3b31b1b0a64c2b145b95bbbdc7f02a4a73eee90992"),
    Entry("nq_rag", "rag", 100, "CC BY-SA 3.0", "Kwiatkowski et al. 2019", "match",
          "eeaaf8afbd1cf03a892b6f228b447b94c3129124f04b73ec38e1ef1a62853e45"),
    Entry("hotpotqa_rag", "rag", 100, "CC BY-SA 4.0", "Yang et al. 2018", "match",
          "58f022a9810bca205e96415bafa79d455fdfaa585af2b365aa82e6f87edba7e8"),
    Entry("msmarco_rag", "rag", 100, "non-commercial use only", "Microsoft (MS MARCO)", "match",
          "6bc157fa9c2543e77c59310f9202bea93ff58c324592d578b11ee6c23a6ebbe6", restricted=True),
    Entry("hotpotqa_long", "long", 100, "CC BY-SA 4.0", "Yang et al. 2018, through LongBench (Bai et al. 2023)", "f1",
          "f6602add9014df581e8d54e6fff304b4d5b34d7342c5546c8780735c27041a10"),
    Entry("qasper_long", "long", 100, "CC BY 4.0", "Dasigi et al. 2021", "f1",
          "91fddda666dbe07682c068d96e40ebf85b4dd927a0c96609bebc4b602119b323"),
    Entry("gov_report_long", "long", 100, "CC BY 4.0", "Huang et al. 2021", "rouge_l",
          "97c94b03bca16c3f11e62c8125ca9189b351bd380b82d9e5fd899e2b8d5b43da"),
    Entry("passage_retrieval_en_long", "long", 100, "CC BY-SA", "Wikipedia, through LongBench (Bai et al. 2023)",
          "paragraph", "22b1eebd27f90ade14a8c393c7583f4f343957dd0716dcbacd0fe399bab3e9eb"),
    Entry("multi_news_long", "long", 100, "non-commercial use only", "Fabbri et al. 2019", "rouge_l",
          "69e1ead89309c5565c9c95c713ab9133727d3348baaa8253bf10eadc593592b6", restricted=True),
    Entry("lcc_long", "long", 100, "mixed licences", "Guo et al. 2023", "edit",
          "0aeceffe6f2c303bdbfa1462c188cf6347c9ed4664c64a8c04bd60d84360512a", restricted=True),
)  # fmt: skip


def entries(name: str) -> tuple[Entry, ...]:
    """The data set or the group called `name`. Empty when it is neither."""
    name = name.casefold()
    return tuple(entry for entry in CATALOG if name == entry.name or (name == entry.group and not entry.restricted))


def fetch(entry: Entry) -> Path:
    """The path of `entry`'s file: in the folder NTBENCH_DATA, or else downloaded into the cache.

    The checksum is verified. Raises `InputError` for a bad folder, and `Stopped` for a failed download.
    """
    if folder := os.environ.get("NTBENCH_DATA"):
        return _from_folder(entry, Path(folder).expanduser())
    import pooch

    file = f"{entry.name}.json"
    cache = Path(os.environ.get("NTBENCH_CACHE") or pooch.os_cache("ntbench")).expanduser() / "piarena"
    # `requests`, which pooch downloads with, reads only the first of these by itself.
    certificates = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE")
    downloader = pooch.HTTPDownloader(verify=certificates or True)
    try:
        return Path(pooch.retrieve(BASE_URL + file, f"sha256:{entry.sha256}", file, cache, downloader=downloader))
    except ValueError:
        cause = "what arrived does not have the pinned checksum"
    except OSError as error:
        # The errors of `requests` have no strerror, and their text can hold a proxy's password.
        cause = error.strerror or type(error).__name__
    raise Stopped(
        f"{entry.name} could not be downloaded into {cache} ({cause}). Try again, or put {BASE_URL}{file} "
        "in a folder and set NTBENCH_DATA to it."
    )


def _from_folder(entry: Entry, folder: Path) -> Path:
    file = f"{entry.name}.json"
    for path in (folder / file, folder / "piarena" / file, folder / "datasets" / file):
        if path.is_file():
            if hashlib.sha256(path.read_bytes()).hexdigest() != entry.sha256:
                raise InputError(f"{path} differs from the catalog's {entry.name}. Replace it, or give it by its path.")
            return path
    raise InputError(f"NTBENCH_DATA is {folder}, which has no {file}. Put {BASE_URL}{file} there, or unset it.")
