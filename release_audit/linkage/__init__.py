"""Multi-attribute record linkage, after the R package `reidentify`. docs/linkage.md describes it."""

from release_audit.linkage.evaluate import Evaluation, reid_evaluate
from release_audit.linkage.matching import match_greedy, match_optimal
from release_audit.linkage.scores import LinkageWarning, Scores, axis_report
from release_audit.linkage.scoring import score_multi

__all__ = [
    "Evaluation",
    "LinkageWarning",
    "Scores",
    "axis_report",
    "match_greedy",
    "match_optimal",
    "reid_evaluate",
    "score_multi",
]
