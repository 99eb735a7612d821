"""Which stages call an API. Any served model is taken to be paid for."""

from skytally.models.chat_names import ServedModel, read_chat_name
from skytally.params import Params
from skytally.qa.answer import chat_model_of


def calls_paid_api(stage: str, params: Params) -> bool:
    if stage == "qa-answer":
        return any(candidate_is_paid(name, params) for name in params.answer.candidates)
    counts = params.baseline.uses_counts and params.instruction.counts is None
    counts_tiles = counts and params.baseline.method is None
    names = params.baseline.method in ("vlm-boxes", "lae-label")
    uses_counter = {"count": counts, "match": counts_tiles or names}
    if stage in uses_counter:
        return uses_counter[stage] and params.count.counter == "openai"
    models = {
        "qa-ask": params.ask.model if "labels" in params.qa.tracks else None,
        "qa-describe": params.describe.model if "descriptions" in params.qa.tracks else None,
        "qa-curate": params.curate.model,
        "qa-judge": params.judge.model if params.judge.kind == "llm" else None,
    }
    return _is_served(models.get(stage))


def candidate_is_paid(candidate: str, params: Params) -> bool:
    model = chat_model_of(candidate, params)
    return params.count.counter == "openai" if model is None else _is_served(model)


def _is_served(model: str | None) -> bool:
    return model is not None and isinstance(read_chat_name(model), ServedModel)
