"""From parameters to models. Each back end is imported when it is first asked for."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from skytally.core.errors import InputError
from skytally.core.extras import require
from skytally.models.chat import LocalModel, OwnModel, ServedModel, read_chat_name
from skytally.models.chat.allowance import Allowance
from skytally.models.plugins import OwnCandidate, OwnCounter, OwnEmbedder, OwnProposer
from skytally.models.protocols import (
    ChatModel,
    Detector,
    Embedder,
    Entailer,
    MaskProposer,
    Segmenter,
)
from skytally.params import Params, Precision
from skytally.params.section import is_plugin

if TYPE_CHECKING:
    from skytally.models.hardware import Hardware
    from skytally.models.sam2.proposers import Sam2Proposer

M = TypeVar("M", Embedder, Detector, Entailer)


class Models(Protocol):
    """The models of one run."""

    @property
    def device(self) -> str: ...

    @property
    def precision(self) -> Precision: ...

    @property
    def counter(self) -> ChatModel: ...

    @property
    def proposer(self) -> MaskProposer: ...

    @property
    def segmenter(self) -> Segmenter: ...

    @property
    def embedder(self) -> Embedder: ...

    @property
    def detector(self) -> Detector: ...

    @property
    def entailer(self) -> Entailer: ...

    def chat(self, name: str) -> ChatModel:
        """`name` is a preset, `local:MODEL`, `ENDPOINT:MODEL` or `module:Class`."""


class Backends:
    """The models that one run's parameters name.

    Loaded weights stay in the process for later runs. The token budget, the rate limit and all else
    that comes from the environment belong to this run alone.
    """

    def __init__(self, params: Params) -> None:
        self._params = params
        self._latest_local: tuple[LocalModel, ChatModel] | None = None

    @property
    def device(self) -> str:
        return self._hardware.device

    @property
    def precision(self) -> Precision:
        """The setting, with `auto` resolved for this machine."""
        asked = self._params.precision
        return self._hardware.precision if asked == "auto" else asked

    @cached_property
    def counter(self) -> ChatModel:
        params = self._params.count
        if is_plugin(params.counter):
            return OwnCounter(params.counter)
        if not params.model:
            local = params.counter == "local"
            example = "HuggingFaceTB/SmolVLM-256M-Instruct" if local else "gpt-4o"
            raise InputError(
                f"the {params.counter} counter needs a model; add --set count.model={example}"
            )
        if params.counter == "openai":
            return self._served(params.model, "OPENAI")
        return self._local(params.model, {})

    @cached_property
    def proposer(self) -> MaskProposer:
        backend = self._params.propose.backend
        return OwnProposer(backend) if is_plugin(backend) else self._sam2

    @cached_property
    def _sam2(self) -> "Sam2Proposer":
        from skytally.models.sam2.proposers import MetaSam2, TransformersSam2

        params = self._params.propose
        return (MetaSam2 if params.backend == "sam2" else TransformersSam2)(params, self._hardware)

    @cached_property
    def segmenter(self) -> Segmenter:
        from skytally.models.sam2.segmenter import Sam2Segmenter

        return Sam2Segmenter(self._sam2, self._params.learn.model, self._hardware)

    @cached_property
    def embedder(self) -> Embedder:
        params = self._params.embed
        if is_plugin(params.backend):
            return OwnEmbedder(params.backend)
        from skytally.models.embedders import find_embedder

        embedder = find_embedder(params, self._hardware)
        return self._shared("embedder", (params.model, params.checkpoint), embedder)

    @cached_property
    def detector(self) -> Detector:
        require("torchvision", "transformers")
        from skytally.models.detectors import find_detector

        name = self._params.baseline.model
        return self._shared("detector", name, find_detector(name, self._hardware.device))

    @cached_property
    def entailer(self) -> Entailer:
        require("transformers")
        from skytally.models.entailers import TransformersEntailer

        name = self._params.judge.entailer
        return self._shared("entailer", name, TransformersEntailer(name, self._hardware.device))

    def chat(self, name: str) -> ChatModel:
        named = read_chat_name(name)
        if isinstance(named, OwnModel):
            return OwnCandidate(named.name)
        if isinstance(named, ServedModel):
            return self._served(named.model, named.endpoint)
        # Only the latest is kept. It loads on first use, by when the one before has been freed.
        if self._latest_local is None or self._latest_local[0] != named:
            self._latest_local = named, self._local(named.model, named.options)
        return self._latest_local[1]

    def _served(self, model: str, endpoint: str) -> ChatModel:
        require("openai")
        from skytally.models.chat.served import OpenAIChat

        return OpenAIChat(model, endpoint, self._allowance)

    def _local(self, model: str, options: Mapping[str, Any]) -> ChatModel:
        require("transformers", "llguidance")
        from skytally.models.chat.local import LocalChat

        return LocalChat(model, self._hardware, options)

    def _shared(self, role: str, name: object, model: M) -> M:
        """Swap a model that has not loaded yet for an earlier run's, if they are the same."""
        from skytally.models.weights import load_once

        return load_once(role, (name, model.fingerprint, self._hardware.device), lambda: model)

    @cached_property
    def _allowance(self) -> Allowance:
        return Allowance()

    @cached_property
    def _hardware(self) -> "Hardware":
        from skytally.models.hardware import Hardware

        return Hardware.choose(self._params.precision)


class UsedModels:
    """Records the fingerprint of each model that a run asks for, by its role."""

    def __init__(self, models: Models) -> None:
        self._models = models
        self.fingerprints: dict[str, str] = {}

    @property
    def device(self) -> str:
        return self._models.device

    @property
    def precision(self) -> Precision:
        return self._models.precision

    @property
    def counter(self) -> ChatModel:
        self.fingerprints["counter"] = self._models.counter.fingerprint
        return self._models.counter

    @property
    def proposer(self) -> MaskProposer:
        self.fingerprints["proposer"] = self._models.proposer.fingerprint
        return self._models.proposer

    @property
    def segmenter(self) -> Segmenter:
        self.fingerprints["segmenter"] = self._models.segmenter.fingerprint
        return self._models.segmenter

    @property
    def embedder(self) -> Embedder:
        self.fingerprints["embedder"] = self._models.embedder.fingerprint
        return self._models.embedder

    @property
    def detector(self) -> Detector:
        self.fingerprints["detector"] = self._models.detector.fingerprint
        return self._models.detector

    @property
    def entailer(self) -> Entailer:
        self.fingerprints["entailer"] = self._models.entailer.fingerprint
        return self._models.entailer

    def chat(self, name: str) -> ChatModel:
        model = self._models.chat(name)
        self.fingerprints[name] = model.fingerprint
        return model
