"""The embedders' part of `conversion`, under the same rules."""

from collections.abc import Iterable

from edgeid.bundle import schema
from edgeid.bundle.shapes import validate_ivector, validate_network
from edgeid.dsp.features import FeatureSettings
from edgeid.embedding.embedder import Embedder
from edgeid.embedding.gmm import Gmm
from edgeid.embedding.ivector import IvectorEmbedder, TotalVariabilityModel, UbmModel
from edgeid.embedding.layers import Layer
from edgeid.embedding.network import NetworkEmbedder
from edgeid.embedding.onnx_network import OnnxNetworkEmbedder
from edgeid.embedding.pretrained import FbankConvention, Framework, PretrainedEmbedder
from edgeid.serialization.codec import PackedArray, detach_view


def load_embedder(stored: schema.Embedder) -> Embedder:
    match stored:
        case schema.Ivector():
            ubm_model = _load_ubm_model(stored.ubm_model)
            validate_ivector(stored, ubm_model.features.size)
            subspaces = [
                TotalVariabilityModel(
                    kind=subspace.kind, variability=subspace.variability.to_array()
                )
                for subspace in stored.subspaces
            ]
            return IvectorEmbedder(ubm_model=ubm_model, subspaces=subspaces)
        case schema.Network():
            validate_network(stored)
            return NetworkEmbedder(
                mean_removal=stored.mean_removal,
                spectral=_load_layers(stored.spectral),
                temporal=_load_layers(stored.temporal),
                attention=_load_layers(stored.attention),
                head=_load_layers(stored.head),
            )
        case schema.OnnxNetwork():
            return OnnxNetworkEmbedder(graph=stored.graph)
        case schema.Pretrained():
            return PretrainedEmbedder(
                name=stored.name,
                graph=detach_view(stored.graph),
                weights=stored.weights,
                fbanks=load_fbanks(stored.fbanks),
                pads_pooling=stored.pads_pooling,
            )


def dump_embedder(embedder: Embedder) -> schema.Embedder:
    if isinstance(embedder, IvectorEmbedder):
        subspaces = [
            schema.Subspace(
                kind=subspace.kind, variability=PackedArray.from_array(subspace.variability)
            )
            for subspace in embedder.subspaces
        ]
        return schema.Ivector(ubm_model=_dump_ubm_model(embedder.ubm_model), subspaces=subspaces)
    if isinstance(embedder, NetworkEmbedder):
        return schema.Network(
            mean_removal=float(embedder.mean_removal),
            spectral=_dump_layers(embedder.spectral),
            temporal=_dump_layers(embedder.temporal),
            attention=_dump_layers(embedder.attention),
            head=_dump_layers(embedder.head),
        )
    if isinstance(embedder, OnnxNetworkEmbedder):
        return schema.OnnxNetwork(graph=embedder.graph)
    if isinstance(embedder, PretrainedEmbedder):
        return schema.Pretrained(
            name=embedder.name,
            graph=memoryview(embedder.graph),
            weights=embedder.weights,
            fbanks=dump_fbanks(embedder.fbanks),
            pads_pooling=embedder.pads_pooling,
        )
    raise TypeError(f"embedder of type {type(embedder).__name__} has no stored schema")


def load_fbanks(stored: schema.Fbanks) -> dict[Framework, FbankConvention]:
    return {
        framework: FbankConvention(
            window=fbank.window,
            high_margin_hz=fbank.high_margin_hz,
            snip_edges=fbank.snip_edges,
            sample_scale=fbank.sample_scale,
            removes_mean=fbank.removes_mean,
        )
        for framework, fbank in stored.items()
    }


def dump_fbanks(fbanks: dict[Framework, FbankConvention]) -> schema.Fbanks:
    return {
        framework: schema.Fbank(
            window=fbank.window,
            high_margin_hz=fbank.high_margin_hz,
            snip_edges=fbank.snip_edges,
            sample_scale=fbank.sample_scale,
            removes_mean=fbank.removes_mean,
        )
        for framework, fbank in fbanks.items()
    }


def _load_layers(stored: Iterable[schema.Layer]) -> list[Layer]:
    return [
        Layer(
            weights=layer.weights.to_array(),
            biases=layer.biases,
            stride=layer.stride,
            dilation=layer.dilation,
            residual_span=layer.residual_span,
        )
        for layer in stored
    ]


def _dump_layers(layers: Iterable[Layer]) -> list[schema.Layer]:
    return [
        schema.Layer(
            weights=PackedArray.from_array(layer.weights),
            biases=layer.biases,
            stride=layer.stride,
            dilation=layer.dilation,
            residual_span=layer.residual_span,
        )
        for layer in layers
    ]


def _load_ubm_model(stored: schema.UbmModel) -> UbmModel:
    features = FeatureSettings(
        cepstra=stored.features.cepstra,
        deltas=stored.features.deltas,
        accelerations=stored.features.accelerations,
        aligning_cepstra=stored.features.alignment_cepstra,
        voice_source=stored.features.voice_source,
        mean_removal=stored.features.mean_removal,
        floor_db=stored.features.floor_db,
    )
    return UbmModel(
        features=features,
        ubm=Gmm(weights=stored.ubm.weights, means=stored.ubm.means, variances=stored.ubm.variances),
        posterior_scale=stored.posterior_scale,
        means=stored.means,
        whiteners=stored.whiteners,
    )


def _dump_ubm_model(ubm_model: UbmModel) -> schema.UbmModel:
    features, ubm = ubm_model.features, ubm_model.ubm
    return schema.UbmModel(
        features=schema.Features(
            cepstra=features.cepstra,
            deltas=features.deltas,
            accelerations=features.accelerations,
            alignment_cepstra=features.aligning_cepstra,
            voice_source=features.voice_source,
            mean_removal=float(features.mean_removal),
            floor_db=float(features.floor_db),
        ),
        ubm=schema.Gmm(weights=ubm.weights, means=ubm.means, variances=ubm.variances),
        posterior_scale=float(ubm_model.posterior_scale),
        means=ubm_model.means,
        whiteners=ubm_model.whiteners,
    )
