from kbroker.errors import KbrokerError


class PipelineError(KbrokerError):
    """Spark cannot do what was asked. The message is one line with the cause and the remedy."""
