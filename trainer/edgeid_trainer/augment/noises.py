"""Non-speech audio: speed-perturbed recordings and synthetic signals."""

import numpy as np
import soxr
from numpy.random import Generator

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array

_SPEEDS = (0.6, 0.8, 1.0, 1.3)


def build_noise_bank(recordings: list[Array], rng: Generator) -> list[Array]:
    """Return unit-power noises: `recordings` at several speeds, plus stationary noise."""
    noises = [
        soxr.resample(noise, SAMPLE_RATE * speed, SAMPLE_RATE)
        for noise in recordings
        for speed in _SPEEDS
    ]
    synthetic_count = max(20, len(noises) * 2 // 3)
    noises += [generate_stationary_noise(10 * SAMPLE_RATE, rng) for _ in range(synthetic_count)]
    return [(noise / noise.std()).astype(np.float32) for noise in noises if noise.any()]


def generate_nonspeech(sample_count: int, rng: Generator) -> Array:
    """Generate a hard negative for the VAD: music, hum or impacts."""
    generators = (*[_generate_music] * 3, _generate_hum, _generate_impacts)
    generate_signal = generators[rng.integers(len(generators))]
    return _apply_random_coloration(generate_signal(sample_count, rng), rng)


def generate_stationary_noise(sample_count: int, rng: Generator) -> Array:
    return _apply_random_coloration(rng.standard_normal(sample_count), rng)


def generate_mains_hum(sample_count: int, rng: Generator) -> Array:
    """Generate unit-power hum. One second has a whole number of periods, so it loops cleanly."""
    hz = np.full(sample_count, rng.choice([50, 60, 100, 120]))
    return _synthesize_tone(hz, _sample_harmonics(rng)).astype(np.float32)


def _generate_music(sample_count: int, rng: Generator) -> Array:
    """Generate one to three instruments, plucked or sustained."""
    mixture = np.zeros(sample_count)
    for _ in range(rng.choice([1, 1, 2, 3])):
        harmonics, root_hz = _sample_harmonics(rng), np.exp(rng.uniform(np.log(80), np.log(700)))
        beat_seconds, decay_rate = rng.uniform(0.08, 0.4), rng.choice([0, rng.uniform(1, 12)])
        vibrato_depth = rng.choice([0.002, rng.uniform(0, 0.025)])
        attack_seconds = rng.uniform(0.005, 0.06)
        start = 0
        while start < sample_count:
            note_samples = min(
                int(beat_seconds * rng.integers(1, 5) * SAMPLE_RATE), sample_count - start
            )
            seconds = np.arange(note_samples) / SAMPLE_RATE
            pitch_bend = rng.normal(0, 0.03) * np.exp(-seconds / 0.04)
            vibrato = vibrato_depth * np.sin(2 * np.pi * rng.uniform(4, 7) * seconds)
            hz = root_hz * 2 ** (rng.integers(-5, 8) / 12) * (1 + pitch_bend + vibrato)
            fade = np.minimum(1, np.minimum(seconds, seconds[-1] - seconds) / attack_seconds)
            gain = rng.uniform(0.3, 1) * (rng.random() > 0.15) * np.exp(-decay_rate * seconds)
            mixture[start : start + note_samples] += _synthesize_tone(hz, harmonics) * fade * gain
            start += note_samples
    return mixture


def _generate_hum(sample_count: int, rng: Generator) -> Array:
    """Generate mains hum, or a motor that changes speed."""
    hz = rng.choice([50, 60, 100, 120, rng.uniform(40, 400)])
    drift = np.exp(np.linspace(0, rng.choice([0, rng.normal(0, 0.5)]), sample_count))
    return _synthesize_tone(hz * drift, _sample_harmonics(rng))


def _generate_impacts(sample_count: int, rng: Generator) -> Array:
    """Generate decaying bursts of noise and resonance, such as clicks, knocks and dishes."""
    mixture = np.zeros(sample_count)
    for start in rng.integers(sample_count, size=rng.integers(2, 25)):
        seconds = np.arange(min(SAMPLE_RATE // 2, sample_count - start)) / SAMPLE_RATE
        resonance = np.sin(2 * np.pi * rng.uniform(100, 6000) * seconds) * rng.uniform(0, 3)
        decay = np.exp(-seconds / np.exp(rng.uniform(np.log(2e-4), np.log(0.1))))
        burst = (resonance + rng.standard_normal(len(seconds))) * decay
        mixture[start : start + len(seconds)] += burst * rng.uniform(0.1, 1)
    return mixture


def _sample_harmonics(rng: Generator) -> Array:
    """Sample the complex amplitudes of the first 40 harmonics."""
    magnitudes = rng.lognormal(0, 0.7, 40) / np.arange(1, 41) ** rng.uniform(0, 2)
    harmonics: Array = magnitudes * np.exp(2j * np.pi * rng.random(40))
    return harmonics


def _synthesize_tone(hz: Array, harmonics: Array) -> Array:
    """Synthesize a unit-power tone from a wavetable. `hz` is the fundamental at each sample."""
    below_nyquist = harmonics[: int(SAMPLE_RATE / 2 / hz.max())]
    wavetable = np.fft.irfft(np.concatenate(([0], below_nyquist)), 4096)
    phase_indices = (np.cumsum(hz) / SAMPLE_RATE * 4096).astype(int) % 4096
    tone: Array = wavetable[phase_indices] / (wavetable.std() + 1e-9)
    return tone


def _apply_random_coloration(samples: Array, rng: Generator) -> Array:
    """Filter `samples` with a random spectral tilt and ripple."""
    log_hz = np.log(np.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE) + 50)
    ripple_db = np.interp(log_hz, np.linspace(log_hz[0], log_hz[-1], 8), rng.normal(0, 5, 8))
    gains = 10 ** ((ripple_db + rng.uniform(-8, 1) * (log_hz - log_hz[0])) / 20)
    return np.fft.irfft(np.fft.rfft(samples) * gains, len(samples)).astype(np.float32)
