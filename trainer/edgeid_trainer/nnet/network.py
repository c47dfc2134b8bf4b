"""The trainable form of `edgeid.embedding.network`, with batch normalization after every layer.

B is the batch size. Activations are (B, channels, time, bands), in channels-last memory.
"""

from collections.abc import Iterable

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from edgeid.dsp.frames import SOURCE_COLUMNS
from edgeid.embedding.layers import Layer
from edgeid.embedding.network import (
    ENERGY_FLOOR,
    MIN_VARIANCE,
    SOURCE_TAPS,
    TIME_STRIDE,
    NetworkEmbedder,
)


class TrainableLayer(nn.Module):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.layer = layer
        time_taps, band_taps, input_channels, output_channels = layer.weights.shape
        self.convolution = nn.Conv2d(
            input_channels,
            output_channels,
            (time_taps, band_taps),
            layer.stride,
            padding=(layer.dilation * (time_taps // 2), band_taps // 2),
            dilation=(layer.dilation, 1),
            bias=False,
        )
        self.normalization = nn.BatchNorm2d(output_channels)
        weights = torch.tensor(layer.weights, dtype=torch.float32).permute(3, 2, 0, 1)
        # Unit rows make the learning rate a relative step size, whatever scale was stored.
        norms = torch.linalg.vector_norm(weights, dim=(1, 2, 3)).clamp(1e-8)
        with torch.no_grad():
            self.convolution.weight.copy_(weights / norms[:, None, None, None])
            self.normalization.weight.copy_(norms * (1 + self.normalization.eps) ** 0.5)
            self.normalization.bias.copy_(torch.tensor(layer.biases))

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.normalization(self.convolution(inputs))
        return outputs

    @torch.no_grad()
    def adopt_statistics(self, inputs: Tensor) -> None:
        """Normalize by the statistics of `inputs`, without changing the layer's function."""
        scales, biases = self._fold_normalization()
        variance, mean = torch.var_mean(self.convolution(inputs), dim=(0, 2, 3))
        normalization = self.normalization
        normalization.get_buffer("running_mean").copy_(mean)
        normalization.get_buffer("running_var").copy_(variance)
        normalization.weight.copy_(scales * (variance + normalization.eps).sqrt())
        normalization.bias.copy_(biases + scales * mean)

    @torch.no_grad()
    def export_layer(self) -> Layer:
        scales, biases = self._fold_normalization()
        weights = (self.convolution.weight.permute(2, 3, 1, 0) * scales).cpu().numpy()
        return replace(
            self.layer, weights=weights.astype(np.float16, order="C"), biases=biases.cpu().numpy()
        )

    def _fold_normalization(self) -> tuple[Tensor, Tensor]:
        """Return the scales and biases that the normalization applies in evaluation mode."""
        normalization = self.normalization
        variance, mean = map(normalization.get_buffer, ("running_var", "running_mean"))
        scales = normalization.weight * (variance + normalization.eps).rsqrt()
        return scales, normalization.bias - scales * mean


class LayerStack(nn.Module):
    def __init__(self, layers: Iterable[Layer], *, ends_linear: bool = False) -> None:
        super().__init__()
        self.layers, self._ends_linear = [TrainableLayer(layer) for layer in layers], ends_linear
        self._registered_layers = nn.ModuleList(self.layers)

    def forward(self, inputs: Tensor) -> Tensor:
        activations = [inputs]
        for module in self.layers:
            outputs = module(activations[-1])
            if module.layer.residual_span:
                outputs = outputs + activations[-module.layer.residual_span]
            is_linear = self._ends_linear and module is self.layers[-1]
            activations.append(outputs if is_linear else outputs.relu_())
        return activations[-1]

    def export_layers(self) -> list[Layer]:
        return [module.export_layer() for module in self.layers]


class SpeakerNetwork(nn.Module):
    def __init__(self, embedder: NetworkEmbedder) -> None:
        """Start as the same function as `embedder`, in evaluation mode."""
        super().__init__()
        self.mean_removal, self.dimensions = embedder.mean_removal, len(embedder.head[-1].biases)
        self.spectral, self.temporal = LayerStack(embedder.spectral), LayerStack(embedder.temporal)
        self.attention = LayerStack(embedder.attention, ends_linear=True)
        self.head = LayerStack(embedder.head, ends_linear=True)
        self.eval()

    def forward(self, frames: Tensor) -> Tensor:
        """Map (B, frames, bands + SOURCE_COLUMNS) `frames` to (B, dimensions) unit vectors."""
        energies = frames[..., :-SOURCE_COLUMNS].exp()
        bands = (energies + ENERGY_FLOOR * energies.mean((1, 2), keepdim=True)).log()
        bands = bands - bands.mean((1, 2), keepdim=True)
        bands = bands - self.mean_removal * bands.mean(1, keepdim=True)
        spectral = self.spectral(bands[..., None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        source = pad(frames[..., -SOURCE_COLUMNS:], (0, 0, SOURCE_TAPS // 2, SOURCE_TAPS // 2))
        source = source.unfold(1, SOURCE_TAPS, TIME_STRIDE).transpose(2, 3).to(spectral.dtype)
        stacked = torch.cat((spectral.flatten(2), source.flatten(2)), dim=2)

        hidden = self.temporal(stacked[:, :, None].permute(0, 3, 1, 2))
        weights = self.attention(hidden).sigmoid()
        weighted = weights * hidden
        total, first, second = (
            term.sum((2, 3), keepdim=True, dtype=torch.float32)
            for term in (weights, weighted, weighted * hidden)
        )
        mean, mean_square = first / (total + MIN_VARIANCE), second / (total + MIN_VARIANCE)
        deviation = (mean_square - mean * mean).clamp(MIN_VARIANCE).sqrt()
        return normalize(self.head(torch.cat((mean, deviation), dim=1)).flatten(1).float())

    @torch.no_grad()
    def adopt_statistics(self, frames: Tensor) -> None:
        """Fit each batch normalization to `frames`, so that training mode keeps the function."""
        hooks = [
            module.register_forward_pre_hook(lambda layer, inputs: layer.adopt_statistics(*inputs))
            for module in self.modules()
            if isinstance(module, TrainableLayer)
        ]
        self.eval()(frames)
        for hook in hooks:
            hook.remove()

    def export_embedder(self) -> NetworkEmbedder:
        """Return the runtime's network, with each batch normalization folded into its layer."""
        stacks = self.spectral, self.temporal, self.attention, self.head
        return NetworkEmbedder(self.mean_removal, *(stack.export_layers() for stack in stacks))
