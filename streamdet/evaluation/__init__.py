"""Replaying labelled recordings through a model: scores, tables and the report."""

from streamdet.evaluation.runs import Evaluation, EvaluationInput, evaluate
from streamdet.evaluation.scores import Score

__all__ = ["Evaluation", "EvaluationInput", "Score", "evaluate"]
