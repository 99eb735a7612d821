"""The entry points that prefect.yaml names. The flows themselves are upgraded with SkyTally."""

from skytally.flows.pipelines import qa_benchmark, qa_dataset, recognition

__all__ = ["qa_benchmark", "qa_dataset", "recognition"]
