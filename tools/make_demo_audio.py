"""Synthesize the demo's audio, or the tests' voices, with Piper.

python -m tools.make_demo_audio demo|tests

Needs piper-tts, huggingface_hub, soundfile and soxr. No person said these words. The voices are
from rhasspy/piper-voices on Hugging Face.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice

SAMPLE_RATE = 16_000
ROOT = Path(__file__).parent.parent
DEMO_DIRECTORY = ROOT / "edgeid" / "cli" / "demo" / "audio"
VOICES = {
    "Linda": "en/en_US/ljspeech/medium/en_US-ljspeech-medium",
    "John": "en/en_US/john/medium/en_US-john-medium",
    "stranger": "en/en_GB/cori/high/en_GB-cori-high",
}
ENROLLMENT_TEXT = (
    "Good morning. Please turn on the kitchen lights, and play something cheerful while I make "
    "the coffee. What does the weather look like for Thursday? Add eggs, rice, oranges and a jar "
    "of honey to the shopping list. The garage door has been squeaking again, "
    "so remind me to oil it."
)
CONVERSATION = [
    ("Linda", "Has anybody seen the small screwdriver today?"),
    ("John", "I think I left it on the workbench, beside the radio."),
    ("stranger", "Excuse me, I have a parcel for number twelve."),
    ("Linda", "Thank you, leave it by the door."),
]
TEST_VOICES = {
    "Ada": "en/en_US/kristin/medium/en_US-kristin-medium",
    "Ben": "en/en_US/norman/medium/en_US-norman-medium",
    "Cat": VOICES["Linda"],
    "stranger": VOICES["John"],
}
# One text per session: the first for enrollment, the second for identification.
TEST_SESSIONS = (
    f"{ENROLLMENT_TEXT} Set a timer for fourteen minutes, "
    "and tell me when the bread should come out. "
    "If anyone rings while I am in the garden, say that I shall be back by six. Which books did we "
    "choose for the journey? The blue suitcase is under the stairs, behind the vacuum cleaner. "
    "Turn the heating down a little tonight, and wake me at a quarter past seven. Perhaps we could "
    "visit the museum on Sunday, unless the trains are cancelled again.",
    "We walked along the river until the path ran out and then climbed through the orchard to a "
    "village where a woman was selling cheese and yellow plums from the back of a van, and since "
    "nobody had thought to bring a map we asked her the way to the station, which turned out to be "
    "five miles off on the other side of the hill, so we sat on the wall of the churchyard and ate "
    "everything that we had bought while the children chased a goose around the pond and their "
    "grandfather explained at great length how he would have planned the whole day differently if "
    "only someone had asked for his opinion before breakfast.",
)


def load_voice(model: str) -> PiperVoice:
    files = [
        hf_hub_download("rhasspy/piper-voices", model + suffix)
        for suffix in (".onnx", ".onnx.json")
    ]
    return PiperVoice.load(*files)


def synthesize_speech(voice: PiperVoice, text: str) -> np.ndarray:
    samples = np.concatenate([part.audio_float_array for part in voice.synthesize(text)])
    return 0.5 * soxr.resample(samples, voice.config.sample_rate, SAMPLE_RATE)


def write_audio(path: Path, samples: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1, "OPUS", format="OGG") as file:
        file.comment = "Synthetic speech, made with Piper"
        file.write(samples)


def make_demo_audio() -> None:
    voices = {name: load_voice(model) for name, model in VOICES.items()}
    for name in ("Linda", "John"):
        write_audio(
            DEMO_DIRECTORY / "voices" / name / "synthetic.opus",
            synthesize_speech(voices[name], ENROLLMENT_TEXT),
        )
    parts, script = [], []
    for name, text in CONVERSATION:
        script.append(
            {"start": round(sum(map(len, parts)) / SAMPLE_RATE, 2), "speaker": name, "text": text}
        )
        parts += [synthesize_speech(voices[name], text), np.zeros(SAMPLE_RATE)]
    write_audio(DEMO_DIRECTORY / "conversation.opus", np.concatenate(parts))
    (DEMO_DIRECTORY / "conversation.json").write_text(json.dumps(script, indent=2) + "\n")


def make_test_voices() -> None:
    for name, model in TEST_VOICES.items():
        voice = load_voice(model)
        for index, text in enumerate(TEST_SESSIONS):
            write_audio(
                ROOT / "tests" / "voices" / name / f"{index}.opus", synthesize_speech(voice, text)
            )


if __name__ == "__main__":
    generators = {"demo": make_demo_audio, "tests": make_test_voices}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=generators)
    generators[parser.parse_args().target]()
