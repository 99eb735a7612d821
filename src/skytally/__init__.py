"""How many, and where? Counts, boxes and masks in overhead imagery, from plain words.

The names in `__all__` are the public API. Everything in the submodules may change.
"""

from functools import cache
from importlib import import_module
from types import FunctionType
from typing import TYPE_CHECKING

from skytally.core.errors import InputError, ModelError, SkyTallyError

if TYPE_CHECKING:
    from skytally.api import audit, detect, export, propose, review
    from skytally.core.instances import Instances
    from skytally.core.results import ImageResult, Result
    from skytally.evaluation.api import compare, evaluate
    from skytally.evaluation.result import Comparison, Evaluation
    from skytally.models.plugins import Candidate, Counter, Embedder, Proposer
    from skytally.params import Params, load_params
    from skytally.qa.api import qa_answer, qa_generate, qa_judge, qa_score

__all__ = [
    "Candidate",
    "Comparison",
    "Counter",
    "Embedder",
    "Evaluation",
    "ImageResult",
    "InputError",
    "Instances",
    "ModelError",
    "Params",
    "Proposer",
    "Result",
    "SkyTallyError",
    "audit",
    "compare",
    "detect",
    "evaluate",
    "export",
    "load_params",
    "propose",
    "qa_answer",
    "qa_generate",
    "qa_judge",
    "qa_score",
    "review",
]

# Imported on first use, so that the command starts at once.
_MODULES = {
    "audit": "api",
    "detect": "api",
    "export": "api",
    "propose": "api",
    "review": "api",
    "compare": "evaluation.api",
    "evaluate": "evaluation.api",
    "Comparison": "evaluation.result",
    "Evaluation": "evaluation.result",
    "Instances": "core.instances",
    "Params": "params",
    "load_params": "params",
    "ImageResult": "core.results",
    "Result": "core.results",
    **dict.fromkeys(("qa_generate", "qa_answer", "qa_judge", "qa_score"), "qa.api"),
    **dict.fromkeys(("Counter", "Proposer", "Embedder", "Candidate"), "models.plugins"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'skytally' has no attribute {name!r}")
        found = getattr(import_module(f"skytally.{_MODULES[name]}"), name)
        return _with_checks(found) if isinstance(found, FunctionType) else found

    @cache
    def _with_checks(function: FunctionType) -> object:
        from skytally.core.arguments import checked

        public = checked(function)
        public.__module__ = __name__  # where pickle must look for it
        return public
