"""Replaying recordings through a model: scores, tables and the report."""

from streamdet.evaluation.replaying import EvaluationInput
from streamdet.evaluation.runs import Evaluation, evaluate
from streamdet.evaluation.scores import Score

__all__ = ["Evaluation", "EvaluationInput", "Score", "evaluate"]
