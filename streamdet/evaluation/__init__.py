"""Replaying labelled recordings through a model: scores, tables and the report."""

from streamdet.evaluation.runs import Evaluation, Source, evaluate
from streamdet.evaluation.scores import Score

__all__ = ["Evaluation", "Score", "Source", "evaluate"]
