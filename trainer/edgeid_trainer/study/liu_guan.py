"""Liu and Guan's tables and figures as experiments, with their published results."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from edgeid.config.yaml_file import read_yaml
from edgeid_trainer.data.corpus import Recording
from edgeid_trainer.recipe import Recipe
from edgeid_trainer.study.channels import Channel
from edgeid_trainer.study.identification import (
    TEST_SEGMENTS,
    Experiment,
    ExperimentResult,
    run_experiments,
)
from edgeid_trainer.study.intervals import Estimate
from edgeid_trainer.study.report import Ranking, ReportSection, Result, ResultTable

TITLE = "Liu and Guan"
BEST_RECIPE = read_yaml(Path(__file__).with_name("liu-guan.yaml"), Recipe)
_ACCURACY_METRIC = "accuracy, %"
_DIMENSIONS = (10, 20, 30, 40, 50, 100, 200, 250, 300, 400)

# (system, condition): the experiment, and the paper's value if it reports one.
type ExperimentGrid = dict[tuple[str, str | int], tuple[Experiment, float | None]]
type _Results = dict[Experiment, ExperimentResult]


def build_experiment(
    *chain: str,
    norm: str = "none",
    method: str = "cosine",
    dimensions: int = 300,
    joined: int = 1,
    channel: Channel = "microphone",
    **ubm_overrides: Any,
) -> Experiment:
    """Return a variant of `BEST_RECIPE`. `chain` lists the back end's compensation steps."""
    base = BEST_RECIPE
    ubm = replace(base.ubm, **ubm_overrides)
    rank = min(base.variability.rank, ubm.gaussians * base.features.size)
    recipe = replace(
        base,
        ubm=ubm,
        variability=replace(base.variability, rank=rank, joined=joined),
        backend=replace(base.backend, chain=chain, normalisation=norm, dimensions=dimensions),
        decision=replace(base.decision, method=method),
    )
    return Experiment(recipe, channel)


_PAPER_ACCURACY_BY_CHAIN = {
    "LDA": 90.1,
    "PCA": 89.2,
    "WCCN": 89.4,
    "NAP": 88.9,
    "NAP+WCCN": 90.8,
    "LDA+WCCN": 91.6,
    "LDA+NAP+WCCN": 89.3,
}
TABLE_1: ExperimentGrid = {
    (name, "Cosine"): (build_experiment(*name.lower().split("+"), start="random"), paper_value)
    for name, paper_value in _PAPER_ACCURACY_BY_CHAIN.items()
}
TABLE_2: ExperimentGrid = {
    (start, "LDA+WCCN"): (build_experiment("lda", "wccn", start=start), paper_value)
    for start, paper_value in {"random": 91.6, "lbg": 92.1, "lbg-fuzzy": 92.7}.items()
}
_TABLE_3_COLUMNS = {"I-vectors": (), "LDA": ("lda",), "LDA+WCCN": ("lda", "wccn")}
_TABLE_3_ROWS = {
    "VQ": ("vq", "none", (79.4, 82.5, 84.2)),
    "SVM": ("svm", "none", (87.8, 86.5, 89.8)),
    "Likelihood": ("likelihood", "none", (87.5, 88.6, 91.2)),
    "Cosine": ("cosine", "none", (89.1, 91.6, 92.7)),
    "Cosine with Z-norm": ("cosine", "z", (89.8, 92.3, 93.4)),
}
TABLE_3: ExperimentGrid = {
    (name, column): (build_experiment(*chain, method=method, norm=norm), paper_value)
    for name, (method, norm, paper_values) in _TABLE_3_ROWS.items()
    for (column, chain), paper_value in zip(_TABLE_3_COLUMNS.items(), paper_values, strict=True)
}
TABLE_4: ExperimentGrid = {
    (name, "One test"): (build_experiment("lda", "wccn", method=method), paper_value)
    for name, method, paper_value in (
        ("VQ", "vq", 4.1),
        ("SVM", "svm", 6.7),
        ("GMM likelihood of frames", "gmm", 10.2),
        ("Cosine", "cosine", 8.6),
    )
}
FIGURE_2: ExperimentGrid = {
    (name, dimensions): (
        build_experiment(name.lower(), dimensions=dimensions, start="random"),
        _PAPER_ACCURACY_BY_CHAIN[name] if dimensions == 300 else None,
    )
    for name in ("LDA", "PCA")
    for dimensions in _DIMENSIONS
}
FIGURE_3: ExperimentGrid = {
    (f"{gaussians} Gaussians", dimensions): (
        build_experiment("lda", dimensions=dimensions, gaussians=gaussians, start="random"),
        None,
    )
    for gaussians in (8, 16, 32, 64)
    for dimensions in _DIMENSIONS[:5]
}
_CHANNELS: tuple[Channel, ...] = ("microphone", "telephone")
FIGURE_4: ExperimentGrid = {
    (f"{channel}, {name}", dimensions): (
        build_experiment(
            *chain, norm="z", dimensions=dimensions if chain else 300, channel=channel
        ),
        None,
    )
    for channel in _CHANNELS
    for name, chain in (("LDA+WCCN", ("lda", "wccn")), ("uncompensated", ()))
    for dimensions in _DIMENSIONS[:5]
}
_EXTRA_EXPERIMENTS = {
    "The best system": Experiment(BEST_RECIPE),
    "With T-norm": build_experiment("lda", "wccn", norm="t"),
    "With ZT-norm": build_experiment("lda", "wccn", norm="zt"),
    "With T from each speaker's segments joined": build_experiment(
        "lda", "wccn", norm="z", joined=40
    ),
    "GMM likelihood of frames": build_experiment("lda", "wccn", method="gmm"),
    "Cosine of MAP supervectors, with Z-norm": build_experiment(method="supervector", norm="z"),
}
_SEX_DEPENDENT_EXPERIMENTS = {
    "With a UBM for each sex": build_experiment("lda", "wccn", norm="z", by_sex=True)
}

# Description: (grid, better system, worse system, condition), according to the paper.
_RANKINGS: dict[str, tuple[ExperimentGrid, str, str, str | int]] = {
    "LDA beats PCA at 300 dimensions": (TABLE_1, "LDA", "PCA", "Cosine"),
    "WCCN beats NAP": (TABLE_1, "WCCN", "NAP", "Cosine"),
    "NAP+WCCN beats WCCN": (TABLE_1, "NAP+WCCN", "WCCN", "Cosine"),
    "LDA+WCCN beats LDA": (TABLE_1, "LDA+WCCN", "LDA", "Cosine"),
    "LDA+WCCN beats NAP+WCCN": (TABLE_1, "LDA+WCCN", "NAP+WCCN", "Cosine"),
    "LDA+WCCN beats LDA+NAP+WCCN": (TABLE_1, "LDA+WCCN", "LDA+NAP+WCCN", "Cosine"),
    "PCA beats LDA in few dimensions (20)": (FIGURE_2, "PCA", "LDA", 20),
    "32 Gaussians beat 8": (FIGURE_3, "32 Gaussians", "8 Gaussians", 50),
    "32 Gaussians beat 64": (FIGURE_3, "32 Gaussians", "64 Gaussians", 50),
    "An LBG start beats a random one": (TABLE_2, "lbg", "random", "LDA+WCCN"),
    "Fuzzy c-means improves on LBG": (TABLE_2, "lbg-fuzzy", "lbg", "LDA+WCCN"),
    "Cosine beats VQ": (TABLE_3, "Cosine", "VQ", "LDA+WCCN"),
    "Cosine beats SVM": (TABLE_3, "Cosine", "SVM", "LDA+WCCN"),
    "Cosine beats likelihood": (TABLE_3, "Cosine", "Likelihood", "LDA+WCCN"),
    "Z-norm helps": (TABLE_3, "Cosine with Z-norm", "Cosine", "LDA+WCCN"),
    **{
        f"Compensation helps by {c}": (FIGURE_4, f"{c}, LDA+WCCN", f"{c}, uncompensated", 50)
        for c in _CHANNELS
    },
}


def reproduce_paper(recordings: list[Recording]) -> ReportSection:
    has_both_sexes = {"f", "m"} <= {recording.sex for recording in recordings}
    extras = _EXTRA_EXPERIMENTS | (_SEX_DEPENDENT_EXPERIMENTS if has_both_sexes else {})
    extra_grid: ExperimentGrid = {(name, "Here"): (extra, None) for name, extra in extras.items()}
    grids = TABLE_1, TABLE_2, TABLE_3, TABLE_4, FIGURE_2, FIGURE_3, FIGURE_4, extra_grid
    experiments = [Experiment(BEST_RECIPE, channel) for channel in _CHANNELS]
    experiments += [experiment for grid in grids for experiment, _ in grid.values()]
    results = run_experiments(recordings, experiments)
    tables, notes = _build_tables(results, extra_grid), _describe_protocol(len(recordings))
    return ReportSection(TITLE, notes, tables, _build_rankings(results))


def evaluate_recipe(recordings: list[Recording], recipe: Recipe) -> ReportSection:
    """Run the paper's protocol on `recipe` alone, on both channels."""
    results = run_experiments(recordings, [Experiment(recipe, channel) for channel in _CHANNELS])
    accuracies = [
        Result(experiment.channel, "One segment", result.compute_accuracy())
        for experiment, result in results.items()
    ]
    tables = [
        ResultTable("Identification", "", _ACCURACY_METRIC, accuracies),
        _build_summed_table(recipe, results),
    ]
    return ReportSection("Your recipe", _describe_protocol(len(recordings))[:1], tables, [])


def _build_tables(results: _Results, extra_grid: ExperimentGrid) -> list[ResultTable]:
    def build_accuracy_table(
        name: str, caption: str, grid: ExperimentGrid, x_label: str | None = None
    ) -> ResultTable:
        accuracies = [
            Result(*key, results[experiment].compute_accuracy(), paper_value)
            for key, (experiment, paper_value) in grid.items()
        ]
        return ResultTable(name, caption, _ACCURACY_METRIC, accuracies, x_label)

    timings = [
        Result(*key, results[experiment].cpu_milliseconds, paper_value)
        for key, (experiment, paper_value) in TABLE_4.items()
    ]
    return [
        build_accuracy_table(
            "Table I",
            "Compensation, from a random start. NAP removes a tenth of the directions.",
            TABLE_1,
        ),
        build_accuracy_table("Table II", "How the UBM starts.", TABLE_2),
        build_accuracy_table(
            "Table III",
            "Ways to decide. The paper's likelihoods change with the compensation, so they are "
            "taken here of the i-vectors. Its equation 25, over frames, is under other choices.",
            TABLE_3,
        ),
        ResultTable(
            "Table IV",
            "From one test's features to its scores, with the range of three rounds. The paper "
            "gives seconds in MATLAB, so only the order compares.",
            "CPU ms",
            timings,
            decimals=2,
        ),
        build_accuracy_table(
            "Figure 2", "LDA against PCA. Stars are the paper's.", FIGURE_2, "Dimensions"
        ),
        build_accuracy_table(
            "Figure 3",
            "The UBM's size. With 8 and 16 Gaussians, the supervector limits the rank.",
            FIGURE_3,
            "LDA dimensions",
        ),
        build_accuracy_table(
            "Figure 4",
            "By channel, with Z-norm. Each telephone segment is another call. The paper gains "
            "3.6 points by microphone and 4.2 by mobile phone.",
            FIGURE_4,
            "LDA dimensions",
        ),
        _build_summed_table(BEST_RECIPE, results),
        build_accuracy_table(
            "Other choices", "Methods that the paper describes but does not rank.", extra_grid
        ),
    ]


def _build_summed_table(recipe: Recipe, results: _Results) -> ResultTable:
    """Tabulate the accuracy of `recipe` against the number of test segments that are summed."""
    accuracies = [
        Result(channel, count, results[Experiment(recipe, channel)].compute_accuracy(count))
        for channel in _CHANNELS
        for count in range(1, TEST_SEGMENTS + 1)
    ]
    caption = "Summing the scores of several 3 s segments, as the paper's interface does with ten."
    return ResultTable("Summed segments", caption, _ACCURACY_METRIC, accuracies, "Segments")


def _build_rankings(results: _Results) -> list[Ranking]:
    def compute_margin(
        grid: ExperimentGrid, better: str, worse: str, condition: str | int
    ) -> Estimate:
        first, second = (results[grid[system, condition][0]] for system in (better, worse))
        return first.compute_accuracy() - second.compute_accuracy()

    vq, svm, gmm, cosine = (results[key].cpu_milliseconds for key, _ in TABLE_4.values())
    return [
        *(Ranking(description, compute_margin(*pair)) for description, pair in _RANKINGS.items()),
        Ranking("VQ is quicker than cosine", cosine - vq, "ms"),
        Ranking("SVM is quicker than cosine", cosine - svm, "ms"),
        Ranking("Cosine is quicker than the GMM likelihood", gmm - cosine, "ms"),
    ]


def _describe_protocol(speaker_count: int) -> list[str]:
    return [
        f"{speaker_count} speakers, each in one recording at 8 kHz. The first 180 s, in 40 "
        "segments, enrol them and train everything. The last 30 s give ten tests. A test is from "
        "the same session as the enrolment, which is far easier than a home.",
        "Features are 12 MFCC, the zeroth included, with deltas. The UBM has 32 Gaussians and T "
        "has rank 400. The window is Povey's, where the paper has Hamming's.",
        f"The means of {speaker_count} speakers span {speaker_count - 1} dimensions, so LDA keeps "
        "at most that many, where the paper says 300. The others would be arbitrary.",
        "A codebook of 64 has room for all 40 of a speaker's vectors, so it is those vectors.",
        f"{speaker_count} joined recordings cannot fill a T of rank 400. So T learns from single "
        "segments, and where they are joined, under other choices, its rank is "
        f"{speaker_count}.",
        "T-norm rescales all of one test's scores alike, so it can change only a sum of tests.",
    ]
