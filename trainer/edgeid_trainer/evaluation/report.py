"""Render an evaluation as an HTML report."""

import warnings

import numpy as np
from scipy.special import ndtri

from edgeid_trainer.evaluation.evaluate import Evaluation
from edgeid_trainer.evaluation.html import (
    create_axes,
    render_figure,
    render_page,
    render_paragraph,
    render_table,
)
from edgeid_trainer.evaluation.metrics import compute_calibration_bins

METRIC_DESCRIPTIONS = {
    "speakers": "speakers, each enrolled from up to 20 s of their first session",
    "tests": "test clips, from their other sessions",
    "accuracy": "% of clips closest to the right one of all the speakers",
    "eer": "% equal error rate",
    "min_dcf": "minimum detection cost (NIST 2008; 1 is useless)",
    "named": "% of members given the right name, in households of up to five",
    "misnamed": "% of members given a wrong name",
    "strangers_named": "% of strangers given a name",
}
_MAX_TICK_LABELS = 30

warnings.filterwarnings("ignore", "Glyph .* missing from font")


def render_report(evaluation: Evaluation, summary: str) -> bytes:
    metrics = evaluation.compute_metrics()
    rows = [(value, METRIC_DESCRIPTIONS[name]) for name, value in metrics.items()]
    fragments = [
        render_paragraph(summary),
        render_table(("Figure", "Meaning"), rows),
        _plot_det_curve(evaluation),
        _plot_score_histograms(evaluation),
        _plot_confusion_matrix(evaluation),
        _plot_calibration_curve(evaluation),
    ]
    return render_page("edgeid evaluation", fragments)


def _plot_det_curve(evaluation: Evaluation) -> str:
    axes, curve = create_axes("False accepts, %", "Misses, %"), evaluation.det_curve
    rates = np.clip((curve.false_accept_rates, curve.miss_rates), 1e-4, 1 - 1e-4)
    axes.plot(*ndtri(rates))
    tick_percents = np.array([0.1, 0.5, 1, 2, 5, 10, 20, 40])
    ticks, labels = ndtri(tick_percents / 100), [f"{percent:g}" for percent in tick_percents]
    axes.set_xticks(ticks, labels)
    axes.set_yticks(ticks, labels)
    axes.set(xlim=ndtri((0.0005, 0.6)), ylim=ndtri((0.0005, 0.6)))
    axes.grid(alpha=0.3)
    return render_figure(axes, "DET curve. Lower and further left is better.")


def _plot_score_histograms(evaluation: Evaluation) -> str:
    axes, is_target = create_axes("Score", "Density"), evaluation.is_target
    for label, mask in (("other speakers", ~is_target), ("same speaker", is_target)):
        axes.hist(evaluation.scores[mask], bins=40, density=True, alpha=0.6, label=label)
    axes.legend()
    return render_figure(axes, "Scores. Errors come from the overlap.")


def _plot_confusion_matrix(evaluation: Evaluation) -> str:
    axes, names = create_axes("Closest voice", "Speaker"), evaluation.speaker_names
    counts = np.zeros((len(names), len(names)))
    np.add.at(counts, (evaluation.reference_indices, evaluation.predicted_indices), 1)
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    if len(names) <= _MAX_TICK_LABELS:
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7, parse_math=False)
        axes.set_yticks(range(len(names)), names, fontsize=7, parse_math=False)
    caption = "Confusion. Marks off the diagonal are people mistaken for each other."
    return render_figure(axes, caption)


def _plot_calibration_curve(evaluation: Evaluation) -> str:
    axes = create_axes("Confidence", "Accuracy")
    bins = compute_calibration_bins(evaluation.confidences, evaluation.is_top_speaker_correct)
    confidences, accuracies, _ = zip(*bins, strict=True)
    axes.plot((0, 1), (0, 1), color="grey", linestyle=":")
    axes.plot(confidences, accuracies, marker="o")
    caption = "Reliability, with up to half the speech from strangers. The diagonal is ideal."
    return render_figure(axes, caption)
