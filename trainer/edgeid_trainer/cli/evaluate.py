"""`edgeid-train evaluate`."""

import json
from argparse import Namespace

from edgeid.bundle.format import read_bundle
from edgeid.errors import EdgeidError
from edgeid.serialization.atomic import write_atomically
from edgeid.streaming.engine import choose_engine
from edgeid.text import format_count
from edgeid_trainer.cli.output import validate_report_output
from edgeid_trainer.data.corpus import find_speakers
from edgeid_trainer.evaluation.evaluate import evaluate_system
from edgeid_trainer.evaluation.report import METRIC_DESCRIPTIONS, render_report
from edgeid_trainer.evaluation.trials import TrialConfig, extract_embeddings
from edgeid_trainer.execution.workers import console

_TEST_SECONDS_PER_SESSION = 60


def run_evaluation(arguments: Namespace) -> None:
    clip_seconds = arguments.seconds
    if not 1 <= clip_seconds <= _TEST_SECONDS_PER_SESSION:
        raise EdgeidError(
            f"clip duration must be from 1 to {_TEST_SECONDS_PER_SESSION} s, got {clip_seconds:g}",
            hint="set --seconds within that range",
            code="invalid_argument",
        )
    validate_report_output(arguments.report)
    model, speakers = read_bundle(arguments.bundle).model, find_speakers(arguments.corpus)
    system = choose_engine(model).rescoring_system
    test_seconds = (clip_seconds,) * int(_TEST_SECONDS_PER_SESSION // clip_seconds)
    config = TrialConfig(model.vad, [system.embedder], test_seconds)
    [utterances] = extract_embeddings("Embedding", speakers, config)
    evaluation = evaluate_system(system, utterances)

    summary = f"{arguments.bundle.name} on {arguments.corpus.name}, in {clip_seconds:g} s clips."
    if single_session_count := sum(len(speaker.sessions) == 1 for speaker in speakers):
        summary += (
            f" The results are optimistic for {format_count(single_session_count, 'speaker')} "
            "with one session, which was split in two."
        )
    write_atomically(arguments.report, render_report(evaluation, summary))
    metrics = evaluation.compute_metrics()
    if arguments.json:
        print(json.dumps(metrics))
    else:
        for name, value in metrics.items():
            print(f"{value:>7g}  {METRIC_DESCRIPTIONS[name]}")
    console.print(f"{summary} The plots are in {arguments.report}")
