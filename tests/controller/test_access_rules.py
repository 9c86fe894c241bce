import pytest

from kbroker.controller.access_rules import plan_acl
from kbroker.controller.security_image import SecurityImage
from kbroker.protocol.errors import ApiError
from kbroker.security.acls import Acl


@pytest.mark.parametrize("field", ["resource", "pattern", "operation", "permission"])
def test_an_unknown_code_in_an_acl_is_named(field):
    acl = Acl(2, "t", 3, "User:ann", "*", 3, 3)._replace(**{field: 99})
    with pytest.raises(ApiError) as raised:
        plan_acl(acl, SecurityImage(), 0)
    assert raised.value.message == f"There is no {field} type 99 for this."
