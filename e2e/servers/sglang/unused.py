"""Leaves out what SGLang imports at once, though only a real model needs it."""

import os
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.metadata import distribution
from pathlib import Path
from types import ModuleType
from unittest.mock import MagicMock

UNUSED = ("sgl_kernel", "torchvision", "sglang.srt.multimodal.exact_gpu_image_preprocess")


class Placeholders(MetaPathFinder, Loader):
    """Imports an empty module in place of the compiled kernels and of what handles images."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.startswith(UNUSED):
            return ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return MagicMock(__path__=[], __spec__=spec, __name__=spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def leave_out() -> None:
    from transformers.utils import is_torchvision_available

    is_torchvision_available()  # it keeps this answer, and so never takes the placeholder for the library
    sys.meta_path.insert(0, Placeholders())

    models = Path(str(distribution("sglang").locate_file("sglang/srt/models")))
    os.environ["SGLANG_DISABLED_MODEL_ARCHS"] = ",".join({file.stem for file in models.glob("*.py")} - {"llama"})
