"""What the user of one request may do with subjects, by the broker's ACLs."""

from aiohttp import web

from kbroker.extensions.registry.errors import RegistryError
from kbroker.observe.event_bus import CHANGE
from kbroker.security.acls import SUBJECT_PREFIX, Operation, Resource
from kbroker.security.authorizer import Authorizer
from kbroker.system.scheduler import Pacer

_DENIED = 40301
_MAX_SHOWN_CHARS = 300


class SubjectAccess:
    """Give it each subject under its stored name: `:.context:name`, or `name` in the default
    context. Another spelling of the same subject would slip past a DENY."""

    __slots__ = ("_authorizer", "is_checked")

    def __init__(self, authorizer: Authorizer) -> None:
        self._authorizer = authorizer
        self.is_checked = authorizer.is_checked  # If not, the user may do anything.

    def may(self, operation: Operation, subject: str) -> bool:
        return self._authorizer.may(operation, Resource.TOPIC, SUBJECT_PREFIX + subject)

    def require(self, operation: Operation, subject: str) -> None:
        if not self.may(operation, subject):
            self._authorizer.denial(operation, Resource.TOPIC, SUBJECT_PREFIX + subject)
            raise _denial(operation, f"Subject: {subject[:_MAX_SHOWN_CHARS]}")

    async def first_visible(self, subjects: list[str]) -> int | None:
        """Its position. Thousands of subjects can share a schema, so this pauses."""
        pacer = Pacer()
        for position, subject in enumerate(subjects):
            if self.may(Operation.DESCRIBE, subject):
                return position
            await pacer.breathe()
        return None

    def denial_of_schema(self, subject: str) -> RegistryError:
        """Logs one of its subjects. The error names none, since the user gave an id."""
        self._authorizer.denial(Operation.DESCRIBE, Resource.TOPIC, SUBJECT_PREFIX + subject)
        return _denial(Operation.DESCRIBE, "every subject of this schema")

    def require_global(self, operation: Operation) -> None:
        """The registry's own config and mode take a right on the cluster."""
        if not self._authorizer.may(operation, Resource.CLUSTER):
            self._authorizer.denial(operation, Resource.CLUSTER)
            raise _denial(operation, "the cluster")

    def audit(self, action: str, subject: str | None, **details: object) -> None:
        """Reports a change that was made."""
        fields = {"action": action, "subject": subject, **details}
        request = {name: _shown(value) for name, value in fields.items() if value is not None}
        self._authorizer.tell(CHANGE, api="SchemaRegistry", request=request, outcome="done")


ACCESS = web.RequestKey("access to subjects", SubjectAccess)


def _denial(operation: Operation, resource: str) -> RegistryError:
    name = operation.name.title().replace("_", "")
    return RegistryError(_DENIED, f"User is denied operation {name} on {resource}")


def _shown(value: object) -> object:
    return value if isinstance(value, int) else str(value)[:_MAX_SHOWN_CHARS]
