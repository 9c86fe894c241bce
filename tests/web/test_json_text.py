import json

import pytest

from kbroker.extensions.http.json_text import json_in_steps
from kbroker.system.steps import unpaced


@pytest.mark.parametrize(
    "reply", [None, [1], {}, {"a": []}, {"a": [{"é": [n]} for n in range(50)], "b": 1, 2: [None]}]
)
def test_text_is_that_of_one_call(reply):
    assert unpaced(json_in_steps(reply)) == json.dumps(reply).encode()
