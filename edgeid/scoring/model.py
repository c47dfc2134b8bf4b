"""A model: every parameter that turns audio into embeddings and calibrated scores."""

from msgspec import Struct
from msgspec.structs import replace

from edgeid.dsp.frames import FrontEnd
from edgeid.dsp.vad import Vad
from edgeid.scoring.system import Role, System


class TrainingRun(Struct, frozen=True):
    version: str  # of edgeid
    commit: str | None  # if the trainer ran from a checkout
    recipe: str  # JSON with every key, which `--recipe` accepts
    teacher_sha256: str | None


class Model(Struct, frozen=True):
    vad: Vad
    systems: list[System]  # the first runs on any machine
    description: str  # the training data, with any credits
    training_runs: list[TrainingRun] = []  # oldest first: each started from the last one's network

    @property
    def front_end(self) -> FrontEnd:
        return self.vad.front_end

    def get_system(self, role: Role) -> System | None:
        return next((system for system in self.systems if system.role == role), None)

    def replace_system(self, new_system: System) -> "Model":
        """Return a copy in which `new_system` replaces any system with the same role."""
        other_systems = [system for system in self.systems if system.role != new_system.role]
        return replace(self, systems=[*other_systems, new_system])

    def select_runnable_systems(self) -> "Model":
        """Return a copy without the systems that this machine cannot run."""
        return replace(self, systems=[system for system in self.systems if not system.load_error])
