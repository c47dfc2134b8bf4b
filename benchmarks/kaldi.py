"""Compare the CPU time of training with Kaldi's, for the same audio and model size.

micromamba create -p KALDI -c conda-forge 'kaldi=*=cpu*'
python -m benchmarks.kaldi KALDI/bin

Both train on 3 s files of the training speakers, half of them far-field. The model has 72
features, 256 Gaussians, rank 200, five EM iterations and LDA to 150. Kaldi estimates T from a third
of the files, and edgeid from all, without concatenation. Each uses its own frame rate and VAD.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from benchmarks import trials
from benchmarks.resource_usage import measure_command
from edgeid.audio.files import find_speaker_directories
from edgeid.dsp import SAMPLE_RATE
from edgeid_trainer.augment.acoustics import AugmentationSources, load_acoustic_bank
from edgeid_trainer.data.corpus import read_session

RECIPE = """
augmentation: {speeds: [], copies: 1, room_share: 0, noise_share: 0, fault_share: 0, talk_share: 0}
network: {epochs: 0}
features: {cepstra: 24, deltas: 24, accelerations: 24, aligning_cepstra: 24, voice_source: false}
ubm: {gaussians: 256}
variability: {rank: 200, em_passes: 5, joined: 1}
backend: {dimensions: 150}
"""

KALDI_SCRIPT = r"""
compute-mfcc-feats --num-ceps=24 --num-mel-bins=30 scp:wav.scp ark:mfcc
compute-vad --vad-energy-threshold=5.5 --vad-energy-mean-scale=0.5 ark:mfcc ark:vad
add-deltas ark:mfcc ark:- | apply-cmvn-sliding --center=true --cmn-window=300 ark:- ark:- |
    select-voiced-frames ark:- ark,s,cs:vad ark,scp:feats,feats.scp
awk 'NR % 3 == 0' feats.scp > third.scp

gmm-global-init-from-feats --num-threads=1 --num-frames=500000 --num-gauss=256 \
    --num-gauss-init=128 --num-iters=15 scp:feats.scp ubm
gmm-global-get-post --n=20 --min-post=0.025 ubm scp:feats.scp ark:post
gmm-global-to-fgmm ubm full
ivector-extractor-init --ivector-dim=200 --use-weights=false full extractor
for pass in 1 2 3 4 5; do
    ivector-extractor-acc-stats extractor scp:third.scp ark,s,cs:post sums
    ivector-extractor-est extractor sums extractor
done
ivector-extract --compute-objf-change=false extractor scp:feats.scp ark,s,cs:post ark:ivectors

ivector-normalize-length ark:ivectors ark:unit
ivector-compute-lda --dim=150 ark:unit ark:utt2spk lda
ivector-transform lda ark:unit ark:- | ivector-normalize-length ark:- ark:- |
    ivector-compute-plda ark:spk2utt ark:- plda
"""


def write_segments(directory):
    corpus, rng, sample_count = (
        trials.get_corpus_directory(),
        np.random.default_rng(0),
        3 * SAMPLE_RATE,
    )
    acoustics = load_acoustic_bank(
        AugmentationSources.from_directories([corpus / "rooms/train"], [corpus / "noise/train"]), 0
    )
    for index, files in enumerate(find_speaker_directories(corpus / "train").values()):
        speech = read_session(files, 45, [])
        near = list(speech[: len(speech) // sample_count * sample_count].reshape(-1, sample_count))
        far = [
            acoustics.sample_far_field_scene((10, 20), rng).simulate_recording(segment, rng)
            for segment in near
        ]
        for segment_index, segment in enumerate(segment for segment in near + far if segment.any()):
            path = directory / f"{index:05}" / "all" / f"{index:05}-{segment_index:02}.wav"
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, trials.scale_to_dbfs(segment, -26), SAMPLE_RATE)


def write_kaldi_lists(work_directory, speakers):
    tables = {
        "wav.scp": [f"{file.stem} {file}" for files in speakers.values() for file in files],
        "utt2spk": [f"{file.stem} {name}" for name in speakers for file in speakers[name]],
        "spk2utt": [" ".join([name, *(file.stem for file in speakers[name])]) for name in speakers],
    }
    for name, lines in tables.items():
        (work_directory / name).write_text("\n".join(lines) + "\n")


def main(kaldi_bin_directory):
    with tempfile.TemporaryDirectory() as temp_directory:
        work_directory = Path(temp_directory)
        write_segments(work_directory / "audio")
        speakers = find_speaker_directories(work_directory / "audio")
        write_kaldi_lists(work_directory, speakers)
        (work_directory / "recipe.yaml").write_text(RECIPE)
        edgeid_usage = measure_command(
            *(
                "edgeid-train",
                "train",
                work_directory / "audio",
                "--out",
                work_directory / "bundle",
            ),
            *(
                "--recipe",
                work_directory / "recipe.yaml",
                "--calibrate-on",
                trials.get_corpus_directory() / "dev",
            ),
        )
        environment = os.environ | {
            "PATH": f"{kaldi_bin_directory}:{os.environ['PATH']}",
            "OMP_NUM_THREADS": "1",
        }
        with (work_directory / "log").open("w") as log:
            shell = "bash", "-eo", "pipefail", "-c", KALDI_SCRIPT
            kaldi_usage = measure_command(*shell, cwd=work_directory, env=environment, stderr=log)
    rows = [
        [
            name,
            round(usage.cpu_seconds),
            f"{usage.cpu_seconds / kaldi_usage.cpu_seconds:.2f}",
            round(usage.peak_mb),
        ]
        for name, usage in (("Kaldi", kaldi_usage), ("edgeid", edgeid_usage))
    ]
    hours = sum(map(len, speakers.values())) * 3 / 3600
    trials.print_table(f"Training on {hours:.1f} h", ["Trainer", "CPU s", "Ratio", "Peak MB"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
