"""`edgeid-train study`."""

from argparse import Namespace
from pathlib import Path

from edgeid.config.yaml_file import read_yaml
from edgeid.errors import EdgeidError
from edgeid.serialization.atomic import write_atomically
from edgeid.serialization.output_paths import validate_output_directory, validate_output_file
from edgeid.serialization.paths import path_exists
from edgeid_trainer.cli.output import validate_report_output
from edgeid_trainer.data.corpus import Recording, Speaker, group_by_speaker, read_manifest
from edgeid_trainer.execution.workers import configure_executor, console
from edgeid_trainer.recipe import Recipe
from edgeid_trainer.study import identification, lei_yang, liu_guan, verification
from edgeid_trainer.study.report import ReportSection, format_estimate, render_csv, render_html

_SUMMARY = (
    "The speech differs from the papers', so compare orders rather than levels. Brackets and bands "
    "are 95% intervals, from a bootstrap over speakers. A ranking holds, or is reversed, if the "
    "interval of its paired margin excludes zero; among so many, one may do so by chance."
)
_LIU_GUAN_REQUIREMENT = (
    f"{identification.MIN_SPEAKERS} speakers with a recording of "
    f"{identification.RECORDING_SECONDS} s"
)
_LEI_YANG_REQUIREMENT = (
    f"{verification.MIN_TRAINING_SPEAKERS} speakers of one sex under train/, and "
    f"{verification.MIN_TEST_SPEAKERS} with two sessions under dev/"
)


def run_study(arguments: Namespace) -> None:
    manifest, output_directory = arguments.manifest, arguments.out
    csv_path, html_path = output_directory / "results.csv", output_directory / "report.html"
    validate_output_directory(output_directory)
    if path_exists(output_directory):
        validate_output_file(csv_path, render_csv([]), "a study's results")
        validate_report_output(html_path)
    recipe = read_yaml(arguments.recipe, Recipe) if arguments.recipe else None
    recordings = list(read_manifest(manifest))
    long_recordings = identification.select_recordings(recordings)
    can_identify = len(long_recordings) >= identification.MIN_SPEAKERS
    populations = verification.select_populations(
        _select_speakers(recordings, manifest.parent / "train"),
        _select_speakers(recordings, manifest.parent / "dev"),
    )
    if not can_identify and (recipe or not populations):
        alternative = "" if recipe else f", or {_LEI_YANG_REQUIREMENT}"
        raise EdgeidError(
            f"manifest {manifest} has too few speakers: "
            f"expected {_LIU_GUAN_REQUIREMENT}{alternative}",
            hint="add such recordings to the manifest",
            code="insufficient_data",
        )
    output_directory.mkdir(parents=True, exist_ok=True)

    with configure_executor(arguments.jobs, arguments.scheduler):
        if recipe:
            sections = [liu_guan.evaluate_recipe(long_recordings, recipe)]
        else:
            sections = [
                liu_guan.reproduce_paper(long_recordings)
                if can_identify
                else _skip_section(liu_guan.TITLE, _LIU_GUAN_REQUIREMENT),
                lei_yang.reproduce_paper(populations)
                if populations
                else _skip_section(lei_yang.TITLE, _LEI_YANG_REQUIREMENT),
            ]
    write_atomically(csv_path, render_csv(sections))
    write_atomically(html_path, render_html(sections, _SUMMARY))
    if recipe:
        for result in sections[0].tables[0].results:
            print(f"{result.system}: {format_estimate(result.estimate)}% right")
    for section in sections:
        for ranking in section.rankings:
            print(f"{ranking.conclusion:<16}{ranking.description}")
    print(f"Wrote {csv_path} and {html_path}.")


def _select_speakers(recordings: list[Recording], directory: Path) -> list[Speaker]:
    """Group the `recordings` that are under `directory` by speaker."""
    return group_by_speaker(
        recording for recording in recordings if directory in recording.path.parents
    )


def _skip_section(title: str, requirement: str) -> ReportSection:
    console.print(f"warning: skipped {title}, which requires {requirement}")
    return ReportSection(title, [f"Skipped: it requires {requirement}."], [], [])
