"""How much of a reference caption's wording a candidate has: BLEU, ROUGE-L and METEOR."""

import warnings
from functools import lru_cache
from types import SimpleNamespace

from nltk.stem.porter import PorterStemmer
from nltk.translate.bleu_score import sentence_bleu
from nltk.translate.meteor_score import single_meteor_score
from rouge_score.rouge_scorer import RougeScorer
from rouge_score.tokenizers import DefaultTokenizer

from skytally.qa.score.result import OVERLAPS
from skytally.qa.score.wordnet import load_wordnet

MAX_WORDS = 2000
"""ROUGE-L's time and memory grow with the product of the two lengths."""
_BLEU_WEIGHTS = [(1 / order,) * order for order in (1, 2, 3, 4)]


class CaptionScorer:
    def __init__(self) -> None:
        self._wordnet = load_wordnet()
        self._tokenizer = DefaultTokenizer()
        self._rouge = RougeScorer(["rougeL"], tokenizer=self._tokenizer)
        self._stemmer = SimpleNamespace(stem=lru_cache(maxsize=1 << 16)(PorterStemmer().stem))

    def overlaps(self, reference: str, candidate: str) -> dict[str, float] | None:
        """Each of `OVERLAPS` in percent. `None` if the texts can't be measured."""
        wanted, given = self._tokenizer.tokenize(reference), self._tokenizer.tokenize(candidate)
        if not wanted or max(len(wanted), len(given)) > MAX_WORDS:
            return None
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"\s*The hypothesis contains 0 counts")
            bleu = sentence_bleu([wanted], given, _BLEU_WEIGHTS)
        rouge = self._rouge.score(reference, candidate)["rougeL"].fmeasure
        meteor = single_meteor_score(wanted, given, stemmer=self._stemmer, wordnet=self._wordnet)
        shares = (*bleu, rouge, meteor)
        return {name: 100.0 * share for name, share in zip(OVERLAPS, shares, strict=True)}
