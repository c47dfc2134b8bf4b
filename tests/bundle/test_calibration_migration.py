"""The calibrations that systems of formats 1 and 2 get in place of their own."""

import pytest

from edgeid.bundle import conversion
from edgeid.bundle.migrations import format2
from edgeid.bundle.migrations.calibration import derive_calibration

# The systems of the built-in models of formats 1 and 2, with their vector sizes.
RELEASED_SPACES = {
    "9fe562abacaa4ff5": 192,
    "86547f7a63c62447": 192,
    "3d5bb92131cb37c6": 128,
    "5fae5d54d41d8b07": 320,
}
TYPICAL_WEIGHTS = {"score": 16, "one": -3.5}


@pytest.fixture
def backend(model):
    return conversion.dump_backend(model.systems[0].backend)


@pytest.mark.parametrize(("space_id", "size"), RELEASED_SPACES.items())
def test_released_system_gets_its_fitted_calibration(backend, space_id, size):
    system = format2.System("ivector", space_id, [0], backend, format2.Calibration({}))
    [migrated] = format2.migrate_systems(format2.Systems([], [system])).systems
    assert len(migrated.calibration.projection.matrix) == size
    assert migrated.calibration.plda != derive_calibration(backend, {}).plda


def test_weaker_system_gets_a_more_cautious_plda(backend):
    typical, weak = (
        derive_calibration(backend, weights).plda
        for weights in (TYPICAL_WEIGHTS, {"score": 8, "one": -4})
    )
    assert weak.scale < typical.scale and weak.boundary > typical.boundary
