import random

import pytest

from tests.fuzz.targets import TARGETS
from tests.protocol.samples import mutated

ROUNDS = {"log_files": 400, "journal": 200, "metadata": 200}


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_is_refused_or_read_soundly(name):
    rng, (run, seeds) = random.Random(name), TARGETS[name]
    sound = seeds()
    for data in sound:
        run(data)
    for _ in range(ROUNDS.get(name, 2000)):
        run(mutated(rng.choice(sound), rng))
