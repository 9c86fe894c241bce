"""`python -m tests.fuzz TARGET SECONDS`: atheris on one parser. `make fuzz` runs all."""

import gc
import logging
import os
import sys
from pathlib import Path
from types import FunctionType

import atheris

# atheris sees branches only in bytecode. kbroker itself must not be imported before it watches.
os.environ["KBROKER_PURE_PYTHON"] = "1"
with atheris.instrument_imports(include=["kbroker"]):
    from tests.fuzz.targets import TARGETS

name, seconds = sys.argv[1:]
logging.disable()
corpus = Path(__file__).parents[2] / ".cache" / "fuzz" / name
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(TARGETS[name].seeds()):
    (corpus / f"seed-{number}").write_bytes(seed)
    TARGETS[name].run(seed)
# The readers of messages are compiled at their first use, not imported.
for each in gc.get_objects():
    if isinstance(each, FunctionType) and each.__code__.co_filename.startswith("<read "):
        atheris.instrument_func(each)
limits = f"-max_total_time={seconds}", "-timeout=10", "-rss_limit_mb=1024", "-max_len=20000"
atheris.Setup([name, str(corpus), f"-artifact_prefix={corpus}-", *limits], TARGETS[name].run)
atheris.Fuzz()
