"""Enroll speakers, stream a conversation, and evaluate each of its turns."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgeid.bundle import BUILT_IN_PATH
from edgeid.bundle.format import Bundle, read_bundle
from edgeid.bundle.networks import build_pretrained_system
from edgeid.config.settings import Settings
from edgeid.daemon.listener import Listener
from edgeid.scoring.model import Model
from edgeid.speakers.enrollment import Recording, build_speaker_model, quantize_samples
from edgeid_trainer.evaluation.metrics import OpenSetRates

RATE_HEADERS = ["Named %", "Misnamed %", "Strangers named %"]


class TurnResult(NamedTuple):
    expected: str | None  # None for an unknown speaker
    predicted: str | None  # the turn's first incorrect name, else the correct one, else None
    has_event: bool
    delay: float | None  # seconds from the turn's start to its correct identification
    confidences: list[tuple[float, bool]]  # per final event: (confidence, is top speaker correct)


def load_model(onnx_path: Path | None) -> Model:
    model = read_bundle(BUILT_IN_PATH).model
    return (
        model.replace_system(build_pretrained_system("campplus", onnx_path.read_bytes()))
        if onnx_path
        else model
    )


def enroll_speakers(model: Model, recordings):
    return {
        name: build_speaker_model(
            model, name, [Recording.from_samples(quantize_samples(samples), model.vad)]
        )
        for name, samples in recordings.items()
    }


def compute_open_set_percentages(predictions):
    rates = OpenSetRates.from_predictions([prediction[:2] for prediction in predictions])
    return [100 * rate for rate in vars(rates).values()]


def evaluate_stream(bundle: Bundle, engine, samples, turns):
    """Stream `samples` through a `Listener` and return a `TurnResult` for each of `turns`.

    An event is assigned to the turn nearest the midpoint of the event's last two seconds.
    """
    results, members = [], {speaker.name for speaker in bundle.speakers}
    sinks = [lambda *result: results.append(result)]
    with Listener(lambda: bundle, Settings(engine=engine), sinks) as listener:
        for block in np.array_split(samples, len(samples) // 100_000 + 1):
            listener.process_block(block)
    events_by_turn = {turn: [] for turn in turns}
    for event, decision in results:
        midpoint = (max(event.start, event.end - 2) + event.end) / 2
        nearest_turn = min(turns, key=lambda turn: max(turn.start - midpoint, midpoint - turn.end))
        events_by_turn[nearest_turn].append((event, decision.names[decision.llrs.argmax()]))
    turn_results = []
    for turn, turn_events in events_by_turn.items():
        expected = turn.speaker if turn.speaker in members else None
        identified_events = [event for event, _ in turn_events if event.speaker]
        predicted = min(
            (event.speaker for event in identified_events),
            key=lambda name: name == expected,
            default=None,
        )
        delay = identified_events[0].at - turn.start if expected and predicted == expected else None
        has_event = any(event.start < turn.end and event.end > turn.start for event, _ in results)
        confidences = [
            (event.confidence, top_speaker == expected)
            for event, top_speaker in turn_events
            if event.final
        ]
        turn_results.append(TurnResult(expected, predicted, has_event, delay, confidences))
    return turn_results
