"""Runs protoc on files in a private folder.

It runs in a child process because it reports errors on descriptor 2, and aborts on some inputs.
"""

import resource
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import grpc_tools
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError

from kbroker.schemas.schema import InvalidSchemaError, TooCostlyError

MAX_CPU_S = 2.0  # For all the runs that one text needs.

_PROGRAM = """
import resource, signal, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
signal.setitimer(signal.ITIMER_PROF, float(sys.argv[2]))
sys.path.append(sys.argv[1])
from grpc_tools._protoc_compiler import run_main
sys.exit(run_main([b"protoc", *map(str.encode, sys.argv[3:])]))
"""
_OUTPUT = "descriptors"
_FLAGS = (
    "--proto_path=.",
    "--include_imports",
    "--include_source_info",
    "--retain_options",
    f"--descriptor_set_out={_OUTPUT}",
)


class ProtocError(Exception):
    def __init__(self, lines: list[str]) -> None:
        super().__init__(lines)
        self.lines = lines


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_protoc(
    files: Mapping[str, bytes], root: str, spent_s: float = 0.0
) -> list[FileDescriptorProto]:
    """The root and all that it imports, each after its imports. No path may come from a user."""
    limit_s = max(MAX_CPU_S - spent_s, 0.001)  # Zero would turn the timer off.
    library = str(Path(grpc_tools.__file__).parent.parent)
    with TemporaryDirectory(prefix="kbroker-protoc-") as folder:
        for name, content in files.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        result = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _PROGRAM, library, str(limit_s), *_FLAGS, root],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        if result.returncode == -signal.SIGPROF:
            raise TooCostlyError(f"protoc needs more than {MAX_CPU_S:g} s of CPU for the schema")
        if result.returncode < 0:
            raise InvalidSchemaError(f"protoc ended with signal {-result.returncode} on the schema")
        if result.returncode:
            raise ProtocError(result.stderr.decode(errors="replace").splitlines())
        try:
            return list(FileDescriptorSet.FromString(Path(folder, _OUTPUT).read_bytes()).file)
        except DecodeError:
            raise InvalidSchemaError("the schema is nested too deeply") from None
