"""Puts the compiled modules into the wheel, or into the checkout of an editable install."""

import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

sys.path.insert(0, str(Path(__file__).parent))

from compile_modules import compile_in_place, compile_into, missing_toolchain, pure_python_notice
from kbroker.compiled import FOLDER


class CompileHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        # On a rare platform, mypy's own dependencies would need the missing compiler.
        return [] if missing_toolchain() else self.metadata.core.optional_dependencies["compile"]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._output = tempfile.TemporaryDirectory(prefix="kbroker-wheel-")
        if version == "editable":
            compile_in_place()
        elif missing := missing_toolchain():
            self.app.display_warning(pure_python_notice(missing))
        else:
            folder = compile_into(Path(self._output.name))
            build_data["force_include"][str(folder)] = f"kbroker/{FOLDER}/{folder.name}"
            build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._output.cleanup()
