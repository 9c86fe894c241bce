"""The planted faults still fit the broker's source. `make planted` checks that each is caught."""

import pytest

from tests.simulation.faults import KINDS
from tests.simulation.planted import PLANTED
from tests.simulation.workloads import WORKLOADS


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_fault_changes_its_functions_and_is_undone(name):
    fault = PLANTED[name]
    for edit in fault.edits:
        original = edit.function().__code__
        with edit._replace(new=edit.old).applied():
            unedited = edit.function().__code__
        with fault.applied():
            assert edit.function().__code__ != unedited
        assert edit.function().__code__ is original
    assert set(fault.workloads) <= set(WORKLOADS)
    assert set(fault.kinds) <= set(KINDS)


def test_an_edit_whose_text_is_gone_is_refused():
    edit = PLANTED["zombie-is-not-fenced"].edits[0]._replace(old="no such text")
    with pytest.raises(LookupError, match="'no such text' 0 times"), edit.applied():
        pass
