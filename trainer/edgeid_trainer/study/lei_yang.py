"""Lei and Yang's comparison of the PCA and PPCA subspaces, with their published results."""

from itertools import chain
from pathlib import Path

from edgeid.config.yaml_file import read_yaml
from edgeid_trainer.recipe import Recipe
from edgeid_trainer.study import verification
from edgeid_trainer.study.report import Ranking, ReportSection, Result, ResultTable
from edgeid_trainer.study.verification import SYSTEMS, ErrorRates, Population

TITLE = "Lei and Yang"
RECIPE = read_yaml(Path(__file__).with_name("lei-yang.yaml"), Recipe)
_SEX_LABELS = {"f": "women", "m": "men"}

# Tables 2 to 5, with a row for each of SYSTEMS. The columns are enrollment / test: telephone /
# telephone, telephone / microphone, microphone / telephone, microphone / microphone, and all.
_PAPER_EER = {
    "f": (
        (10.57, 12.11, 13.17, 16.40, 14.37),
        (10.48, 11.72, 12.32, 15.95, 14.16),
        (10.41, 11.23, 12.52, 16.01, 14.05),
        (10.31, 10.98, 12.21, 16.00, 14.01),
    ),
    "m": (
        (7.10, 8.48, 8.56, 12.08, 10.21),
        (7.19, 10.05, 9.16, 12.12, 10.29),
        (7.01, 8.98, 8.39, 11.89, 10.10),
        (6.95, 8.38, 8.27, 11.80, 10.03),
    ),
}
_PAPER_DCF = {
    "f": (
        (0.051, 0.057, 0.055, 0.058, 0.061),
        (0.051, 0.054, 0.055, 0.059, 0.062),
        (0.050, 0.054, 0.054, 0.057, 0.061),
        (0.050, 0.053, 0.054, 0.057, 0.061),
    ),
    "m": (
        (0.034, 0.040, 0.035, 0.050, 0.047),
        (0.033, 0.041, 0.039, 0.051, 0.048),
        (0.033, 0.039, 0.036, 0.050, 0.047),
        (0.032, 0.038, 0.035, 0.049, 0.047),
    ),
}


def reproduce_paper(populations: list[Population]) -> ReportSection:
    tables, rankings = [], []
    results = verification.evaluate_populations(populations, RECIPE)
    for population, rates in zip(populations, results, strict=True):
        tables += _build_tables(population.sex, rates)
        rankings += _build_rankings(population.sex, rates)
    return ReportSection(TITLE, _describe_protocol(populations), tables, rankings)


def _build_tables(sex: str, rates: ErrorRates) -> list[ResultTable]:
    name = _SEX_LABELS[sex].title()
    caption = "The rows are the enrolment's channel, then the test's."
    metrics = ("EER, %", _PAPER_EER[sex], 1), ("minDCF", _PAPER_DCF[sex], 3)
    tables = []
    for index, (metric, paper_rows, decimals) in enumerate(metrics):
        cells = zip(rates.items(), chain.from_iterable(paper_rows), strict=True)
        results = [
            Result(condition, system, estimates[index], paper_value)
            for ((system, condition), estimates), paper_value in cells
        ]
        tables.append(ResultTable(name, caption, metric, results, decimals=decimals))
    return tables


def _build_rankings(sex: str, rates: ErrorRates) -> list[Ranking]:
    """Compare the systems by their EER over all conditions, then matched and crossed channels."""
    eers = {system: rates[system, "all"][0] for system in SYSTEMS}
    pairs = [
        ("PPCA", "PCA") if sex == "f" else ("PCA", "PPCA"),
        *((fused, single) for fused in SYSTEMS[2:] for single in SYSTEMS[:2]),
        ("Score fusion", "Feature fusion"),
    ]
    rankings = [
        Ranking(f"{better} beats {worse}, for {_SEX_LABELS[sex]}", eers[worse] - eers[better])
        for better, worse in pairs
    ]
    matched, crossed = (rates["PPCA", f"telephone / {c}"][0] for c in verification.CHANNELS)
    return [*rankings, Ranking(f"Matched beats crossed, for {_SEX_LABELS[sex]}", crossed - matched)]


def _describe_protocol(populations: list[Population]) -> list[str]:
    sizes = " and ".join(
        f"{len(test_speakers)} {_SEX_LABELS[sex]} (trained on {len(training_speakers)} others)"
        for sex, training_speakers, test_speakers in populations
    )
    return [
        f"It tests {sizes}. Up to {verification.ENROLLMENT_SEGMENTS} segments of "
        f"{verification.SEGMENT_SECONDS} s enrol a speaker, and single segments from other "
        "sessions test them. The paper has minutes on each side.",
        f"Each sex has its own UBM of {RECIPE.ubm.gaussians} Gaussians, spaces of rank "
        f"{RECIPE.variability.rank} and WCCN, all from simulated telephone calls. The recordings "
        "as they are stand in for the paper's interviews. Fused scores have equal weights.",
        "minDCF has NIST's 2008 costs and, as in the paper, is not normalised: 0.1 is useless.",
    ]
