"""Replaying recordings through a model: scores, tables and the report."""

from streamdet.report.evaluation.replaying import EvaluationInput
from streamdet.report.evaluation.runs import Evaluation, evaluate
from streamdet.report.evaluation.scores import Score

__all__ = ["Evaluation", "EvaluationInput", "Score", "evaluate"]
