"""Reduces multichannel audio to mono by selecting the channel with speech, with hysteresis.

An average would cancel an inverted channel and comb-filter a microphone array. A fixed channel
would drop a speaker who is recorded only on another one, and the loudest may hold only noise.

Speech is told by its modulation: it rises far above its channel's recent minimum, which hum, hiss
and most music do not. No model is involved, so a file's samples do not depend on the bundle.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array

_WINDOWS_PER_SECOND = 20
# Each band has enough bins that the energy of stationary noise varies by less than the margin.
_BAND_EDGES_HZ = np.array([200, 600, 1200, 2200, 3800])
_NOISE_MARGIN = 10
_HISTORY_WINDOWS = 30  # 1.5 s, which spans a pause between words
_MIN_SPEECH_FRACTION = 1e-3  # of a window's energy; less may be spectral leakage from a tone
_SPEECH_DEPTH = 1000  # 30 dB between syllables and pauses; shallower modulation is discounted
_DEPTH_EXPONENT = 3  # enough that speech wins over household noise that is 12 dB louder
_DECAY_PER_WINDOW = 0.5  # holds a channel between syllables
_SWITCH_ENERGY_RATIO = 4  # 6 dB, which exceeds the difference between an array's microphones
_ENERGY_FLOOR = 1e-10


def downmix_blocks(blocks: Iterable[Array], rate: int) -> Iterator[Array]:
    """Downmix (samples, channels) `blocks`. The output does not depend on the block sizes."""
    window_samples, selector = rate // _WINDOWS_PER_SECOND, _ChannelSelector()
    remainder = np.empty((0, 1), np.float32)
    for block in blocks:
        if block.shape[1] != remainder.shape[1]:
            yield remainder[:, selector.channel]
            remainder, selector = block[:0], _ChannelSelector()
        if block.shape[1] == 1:
            yield block[:, 0]
            continue
        block = np.concatenate((remainder, block))
        aligned, remainder = np.split(block, [len(block) - len(block) % window_samples])
        windows = np.ascontiguousarray(aligned.T).reshape(block.shape[1], -1, window_samples)
        channels = selector.select_channels(windows) if len(aligned) else []
        yield windows[channels, range(len(channels))].ravel()
    if len(remainder):
        yield remainder[:, selector.channel]


def stack_tracks(tracks: Sequence[Iterable[Array]]) -> Iterator[Array]:
    """Yield mono `tracks` as (samples, tracks) blocks. Silence extends the shorter ones."""
    for blocks in zip_longest(*map(_split_seconds, tracks), fillvalue=np.empty(0, np.float32)):
        sample_count = max(map(len, blocks))
        yield np.column_stack([np.pad(block, (0, sample_count - len(block))) for block in blocks])


def _split_seconds(blocks: Iterable[Array]) -> Iterator[Array]:
    pending = np.empty(0, np.float32)
    for block in blocks:
        pending = np.concatenate((pending, block))
        while len(pending) >= SAMPLE_RATE:
            second, pending = np.split(pending, [SAMPLE_RATE])
            yield second
    yield pending


class _ChannelSelector:
    def __init__(self) -> None:
        self.channel = 0
        self._history: Array | None = None  # (channels, windows, bands) energies
        self._held_energies: Array = np.zeros(1)  # (channels,)

    def select_channels(self, windows: Array) -> list[int]:
        """Return a channel index for each of the (channels, windows, samples) `windows`."""
        channels = []
        for energies in self._measure_speech(windows).T:
            self._held_energies = np.maximum(energies, _DECAY_PER_WINDOW * self._held_energies)
            if energies.max() > _SWITCH_ENERGY_RATIO * self._held_energies[self.channel]:
                self.channel = int(energies.argmax())
            channels.append(self.channel)
        return channels

    def _measure_speech(self, windows: Array) -> Array:
        """Return the (channels, windows) energy that is modulated like speech."""
        tapered = windows * np.hanning(windows.shape[2]).astype(np.float32)
        spectra = np.abs(np.fft.rfft(tapered))[..., 2:].astype(np.float64) ** 2  # without DC
        edges = _BAND_EDGES_HZ // _WINDOWS_PER_SECOND - 2
        bands = np.add.reduceat(spectra, edges, axis=2)[..., :-1] + _ENERGY_FLOOR
        if self._history is None:
            self._history = bands[:, :1].repeat(_HISTORY_WINDOWS - 1, axis=1)
        history = np.concatenate((self._history, bands), axis=1)
        self._history = history[:, 1 - _HISTORY_WINDOWS :]
        recent = sliding_window_view(history, _HISTORY_WINDOWS, axis=1)
        excess = np.maximum(bands - _NOISE_MARGIN * recent.min(axis=3), 0).sum(axis=2)
        excess[excess < _MIN_SPEECH_FRACTION * spectra.sum(axis=2)] = 0
        totals = recent.sum(axis=2)
        depth = totals.max(axis=2) / totals.min(axis=2)
        energies: Array = excess * np.minimum(depth / _SPEECH_DEPTH, 1) ** _DEPTH_EXPONENT
        return energies
