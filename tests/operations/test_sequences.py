"""Random sequences of operations on a device, checked against each recording's true voice."""

import shutil
from collections import Counter
from contextlib import suppress
from functools import cache

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from edgeid.audio.files import find_speaker_directories
from edgeid.bundle.format import BUNDLE_FORMAT, Bundle
from edgeid.errors import EdgeidError
from edgeid.operations.bundle_builder import build_speaker_bundle
from edgeid.operations.export import export_device
from edgeid.speakers.enrollment import (
    MIN_ENROLLMENT_SECONDS,
    Recording,
    build_speaker_model,
)
from tests.operations.devices import install_bundle, load_device, make_clips, recover_device

NAMES = st.sampled_from(["Ada", "Ben", "Zoë"])
LOCAL_VOICES = ["Ben", "Ada"]
# Another home's speaker, who is similar enough to Ben to pass a lenient check.
NAMESAKE_VOICE = "stranger"
CLIP_SECONDS, CLIP_COUNT = 6, 3


class Audio:
    """The clips, which are shared by all sequences, and the true voice of each recording id."""

    def __init__(self, corpus, model):
        self.model, self.voices_by_id, self.clips, recordings = model, {}, {}, {}
        for voice in [*LOCAL_VOICES, NAMESAKE_VOICE]:
            offsets = range(0, CLIP_COUNT * CLIP_SECONDS, CLIP_SECONDS)
            signals = [corpus.get_speech(voice, CLIP_SECONDS, skip) for skip in offsets]
            self.clips[voice] = make_clips(*signals)
            recordings[voice] = [
                Recording.from_samples(clip.samples, model.vad) for clip in self.clips[voice]
            ]
            self.voices_by_id |= {recording.id: voice for recording in recordings[voice]}

        @cache
        def build_namesake_bundle(name):
            speaker = build_speaker_model(model, name, recordings[NAMESAKE_VOICE])
            return BUNDLE_FORMAT.serialize(Bundle(model, [speaker]))

        self.build_namesake_bundle = build_namesake_bundle


class DeviceMachine(RuleBasedStateMachine):
    """Any operation may be refused. None is forced."""

    def __init__(self, audio, directory):
        super().__init__()
        self.audio, self.data_path, self.export_path = audio, directory / "data", directory / "out"
        self.device = load_device(self.data_path)
        self.local_ids = set()  # must be on the device
        self.forgotten_ids = set()  # must not be, even in a bundle

    def teardown(self):
        shutil.rmtree(self.data_path.parent)

    def list_ids(self, name, sources=("device", "bundle")):
        recordings = self.device.list_recordings(name)
        return [recording.id for recording in recordings if recording.source in sources]

    def get_voices(self):
        return {
            speaker.name: {self.audio.voices_by_id[key] for key in self.list_ids(speaker.name)}
            for speaker in self.device.list_speakers()
        }

    def choose_name(self, data):
        return data.draw(st.sampled_from(list(self.get_voices())))

    def has_speakers(self):
        return bool(self.device.list_speakers())

    @initialize()
    def enroll_and_export_first_speaker(self):
        self.enroll_clip("Ben", "Ben", 0)
        export_device(self.device, "kitchen", self.export_path)

    @rule(name=NAMES, voice=st.sampled_from(LOCAL_VOICES), index=st.integers(0, CLIP_COUNT - 1))
    def enroll_clip(self, name, voice, index):
        # A user may enroll one voice under two names on purpose, so this one does not.
        name = next((key for key, voices in self.get_voices().items() if voice in voices), name)
        with suppress(EdgeidError):
            clips = [self.audio.clips[voice][index]]
            ids = self.device.enroll_speaker(name, clips, False).recording_ids
            self.local_ids.update(ids)
            self.forgotten_ids.difference_update(ids)

    @precondition(has_speakers)
    @rule(data=st.data(), is_undo=st.booleans())
    def remove_recording(self, data, is_undo):
        name = self.choose_name(data)
        ids = self.list_ids(name, ["device"])[-1:] if is_undo else self.list_ids(name)[:1]
        with suppress(EdgeidError):
            if is_undo:
                self.device.undo_enrollment(name)
            else:
                self.device.remove_recordings(name, ids)
            self.local_ids.difference_update(ids)
        assert name in self.get_voices(), "a removal erased a speaker"

    @precondition(has_speakers)
    @rule(data=st.data(), new_name=NAMES)
    def rename_speaker(self, data, new_name):
        with suppress(EdgeidError):
            self.device.rename_speaker(self.choose_name(data), new_name)

    @precondition(has_speakers)
    @rule(data=st.data())
    def forget_speaker(self, data):
        ids = self.list_ids(name := self.choose_name(data))
        self.device.forget_speaker(name, False)
        self.local_ids.difference_update(ids)
        self.forgotten_ids.update(ids)

    @precondition(lambda self: self.local_ids)
    @rule()
    def export_build_and_install(self):
        export_device(self.device, "kitchen", self.export_path)
        files_by_name = find_speaker_directories(self.export_path)
        bundle = build_speaker_bundle(self.audio.model, files_by_name, lambda _: None, force=False)
        voices = [self.audio.voices_by_id[speaker.recordings[0].id] for speaker in bundle.speakers]
        assert len(voices) == len(set(voices)), "the bundle has one voice under two names"
        install_bundle(self.device, BUNDLE_FORMAT.serialize(bundle))

    @rule(data=st.data())
    def install_namesake_bundle(self, data):
        name = self.choose_name(data) if self.has_speakers() else data.draw(NAMES)
        install_bundle(self.device, self.audio.build_namesake_bundle(name))

    @precondition(lambda self: self.device.get_rollback_direction())
    @rule()
    def roll_back_bundle(self):
        self.device.roll_back_bundle(False)

    @rule()
    def lose_state_and_recover(self):
        (self.data_path / "state").write_bytes(b"")
        self.device = recover_device(self.data_path)

    @invariant()
    def check_speakers(self):
        voices_by_name = self.get_voices()
        assert all(len(voices) == 1 for voices in voices_by_name.values()), "voices were merged"
        counts = Counter(voice for voices in voices_by_name.values() for voice in voices)
        assert max(counts.values(), default=1) == 1, "a voice has two names"
        for speaker in self.device.list_speakers():
            assert speaker.usable
            assert speaker.seconds >= MIN_ENROLLMENT_SECONDS

    @invariant()
    def check_recordings(self):
        assert {path.stem for path in self.data_path.rglob("*.flac")} == self.local_ids
        names = self.get_voices()
        assert {key for name in names for key in self.list_ids(name, ["device"])} == self.local_ids
        assert self.forgotten_ids.isdisjoint(key for name in names for key in self.list_ids(name))


@pytest.mark.real_speech
def test_no_sequence_erases_clones_merges_or_restores_a_speaker(corpus, model, tmp_path_factory):
    audio = Audio(corpus, model)
    run_state_machine_as_test(
        lambda: DeviceMachine(audio, tmp_path_factory.mktemp("sequence")),
        settings=settings(max_examples=8, stateful_step_count=12),
    )
