"""The layers of the built-in network, in numpy. Activations are (time, bands, channels)."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct

from edgeid.dsp.arrays import Array, apply_relu


class Layer(Struct, frozen=True, dict=True):
    """A zero-padded convolution. A dense layer is the case of a 1 by 1 kernel."""

    weights: Array  # (time taps, band taps, input channels, output channels), float16
    biases: Array  # (output channels,)
    stride: tuple[int, int] = (1, 1)  # (time, bands)
    dilation: int = 1  # in time
    # A residual connection adds the input of this layer (1) or of the previous one (2).
    residual_span: int = 0

    @cached_property
    def matrix(self) -> Array:
        return self.weights.reshape(-1, len(self.biases)).astype(np.float32)

    def apply_convolution(self, inputs: Array) -> Array:
        """Unfold the bands, and sum shifted products over time, which copies a third as much."""
        time_taps, band_taps = self.weights.shape[:2]
        unfolded_taps = time_taps if self.stride[0] > 1 else 1  # a stride breaks the shifts
        windows, kernel = inputs, (unfolded_taps, band_taps)
        if not kernel == self.stride == (1, 1):
            windows = unfold_windows(inputs, kernel, self.stride, self.dilation)
        step_count, band_count = windows.shape[:2]
        rows = windows.reshape(step_count * band_count, -1)
        matrices = self.matrix.reshape(time_taps // unfolded_taps, -1, len(self.biases))
        center = len(matrices) // 2
        outputs: Array = rows @ matrices[center]
        for offset in range(1, center + 1):
            shift = offset * self.dilation * band_count
            outputs[shift:] += rows[:-shift] @ matrices[center - offset]
            outputs[:-shift] += rows[shift:] @ matrices[center + offset]
        outputs += self.biases
        return outputs.reshape(step_count, band_count, -1)


def unfold_windows(
    inputs: Array, kernel: Sequence[int], stride: Sequence[int], dilation: int = 1
) -> Array:
    """Return (time, bands, *kernel, channels) zero-padded windows of `inputs`, as a copy."""
    step_count, band_count, channel_count = inputs.shape
    time_padding, band_padding = dilation * (kernel[0] // 2), kernel[1] // 2
    padded = np.zeros(
        (step_count + 2 * time_padding, band_count + 2 * band_padding, channel_count), np.float32
    )
    padded[time_padding:, band_padding:][:step_count, :band_count] = inputs
    time_bytes, band_bytes, channel_bytes = padded.strides
    shape = -(-step_count // stride[0]), -(-band_count // stride[1]), *kernel, channel_count
    strides = stride[0] * time_bytes, stride[1] * band_bytes, dilation * time_bytes, band_bytes
    windows: Array = np.ndarray(shape, np.float32, padded, strides=(*strides, channel_bytes))
    if channel_count == 1:  # copying along the bands is six times faster than along the kernel
        return windows.transpose(2, 3, 4, 0, 1).copy().transpose(3, 4, 0, 1, 2)
    return windows.copy()


def apply_layers(layers: Sequence[Layer], inputs: Array, *, ends_linear: bool = False) -> Array:
    """Apply each of `layers` and a ReLU, except after the last if `ends_linear` is true."""
    activations = [inputs]
    for layer in layers:
        outputs = layer.apply_convolution(activations[-1])
        if layer.residual_span:
            outputs += activations[-layer.residual_span]
        if not (ends_linear and layer is layers[-1]):
            apply_relu(outputs)
        activations = [activations[-1], outputs]
    return activations[-1]
