"""From verdicts to each model's accuracy and caption metrics, and how the models differ."""

from skytally.qa.score.result import Scores
from skytally.qa.score.scoring import score_verdicts

__all__ = ["Scores", "score_verdicts"]
