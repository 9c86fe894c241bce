"""Subject names. `:.name:subject` is in the context `.name`, and any other in the default one."""

DEFAULT_CONTEXT = "."
ANY_CONTEXT = "*"
GLOBAL_CONTEXT = ".__GLOBAL"  # It holds no schemas, only what other contexts fall back on.
ALL_SUBJECTS = ":*:"


def is_qualified(subject: str) -> bool:
    return subject.startswith((":.", ALL_SUBJECTS))


def split(subject: str) -> tuple[str, str]:
    """Returns the context and the name within it. An empty name stands for the whole context."""
    if not is_qualified(subject):
        return DEFAULT_CONTEXT, subject
    context, _, name = subject[1:].partition(":")
    return context, name


def context_of(subject: str) -> str:
    return split(subject)[0]


def join(context: str, name: str = "") -> str:
    if context == DEFAULT_CONTEXT and not is_qualified(name):
        return name
    return f":{context}:{name}"


def qualified(subject: str, context: str = DEFAULT_CONTEXT) -> str:
    """The one spelling of a subject. It is in `context` unless it names its own."""
    return join(*split(subject)) if is_qualified(subject) else join(context, subject)


def is_within(subject: str, scope: str | None) -> bool:
    """A scope is a subject, a context, or None for the whole registry."""
    if scope is None or subject == scope:
        return True
    context, name = split(scope)
    return not name and context in (GLOBAL_CONTEXT, context_of(subject))
