"""Registers CoFE with the Auto classes once transformers is loaded, so that `import cofe` never waits for torch."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


def register_when_transformers_loads() -> None:
    if "transformers" in sys.modules:
        _register()
    else:
        sys.meta_path.insert(0, _ImportWatcher())


def _register() -> None:
    from transformers import (
        AutoConfig,
        AutoImageProcessor,
        AutoModel,
        AutoModelForImageTextToText,
        AutoModelForMultimodalLM,
        AutoProcessor,
    )

    from cofe.configuration_cofe import CoFEConfig
    from cofe.modeling_cofe import CoFEForConditionalGeneration
    from cofe.processing.image_processing_cofe import CoFEImageProcessor
    from cofe.processing.processing_cofe import CoFEProcessor

    AutoConfig.register(CoFEConfig.model_type, CoFEConfig, exist_ok=True)
    AutoModel.register(CoFEConfig, CoFEForConditionalGeneration, exist_ok=True)
    AutoModelForImageTextToText.register(CoFEConfig, CoFEForConditionalGeneration, exist_ok=True)
    AutoModelForMultimodalLM.register(CoFEConfig, CoFEForConditionalGeneration, exist_ok=True)
    backends: dict[str, type] = {"pil": CoFEImageProcessor, "torchvision": CoFEImageProcessor}
    AutoImageProcessor.register(CoFEConfig, image_processor_classes=backends, exist_ok=True)
    AutoProcessor.register(CoFEConfig, CoFEProcessor, exist_ok=True)
    # From here on, save_pretrained also writes the code that loads the result without cofe.
    CoFEConfig.register_for_auto_class()
    CoFEForConditionalGeneration.register_for_auto_class("AutoModel")
    CoFEImageProcessor.register_for_auto_class()
    CoFEProcessor.register_for_auto_class()


class _ImportWatcher:
    """Finds nothing itself. It notices when transformers has loaded and no module of cofe is half imported."""

    def __init__(self) -> None:
        self.imports_under_way = 0

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "transformers" and not name.startswith("cofe."):
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_then_register(module: ModuleType) -> None:
            self.imports_under_way += 1
            try:
                execute(module)
            finally:
                self.imports_under_way -= 1
            if not self.imports_under_way and "transformers" in sys.modules and self in sys.meta_path:
                sys.meta_path.remove(self)
                _register()

        spec.loader.exec_module = execute_then_register  # type: ignore[method-assign]
        return spec
