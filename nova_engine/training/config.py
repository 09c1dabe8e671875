"""The trainer's settings, their presets, and the TOML files that change a preset."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from nova_engine.errors import NovaError
from nova_engine.network.architecture import Architecture
from nova_engine.network.cgps import TAU, TAU_LOW
from nova_engine.settings import Settings
from nova_engine.training.targets import SOURCE_SNR

Share = Annotated[float, Field(ge=0, le=1)]


class LossSettings(Settings):
    """The form of the detection loss, which is Eq. 14 with `focal` and `overlap`."""

    classification: Literal["cross_entropy", "focal"] = "cross_entropy"
    regression: Literal["l1", "overlap"] = "l1"
    centrality: bool = True
    confidence_weight: float = Field(default=1.0, gt=0)
    unlabelled_is_sky: bool = False
    """Whether a pretrained start is taught all unlabelled places as sky, as random weights always are."""
    per_positive: bool = False
    """Whether the loss is divided by the number of positive cells, as in Eq. 14, or by the number of crops."""


class OptimiserSettings(Settings):
    """The optimiser and its schedule."""

    kind: Literal["muon", "sgd"] = "muon"
    learning_rate: float = Field(default=3e-3, gt=0)
    weight_decay: float = Field(default=0.05, ge=0)
    drops: tuple[Share, ...] = ()
    """The shares of the run at which the rate falls tenfold. With none, it falls linearly."""


class ViewSettings(Settings):
    """The crops of one batch, and how they are augmented."""

    side: int = Field(default=64, ge=16, le=2048, multiple_of=16)
    """The side of a crop, in pixels."""
    labelled_crops: int = Field(default=4, ge=1)
    """The number of crops that lie round a label. The other crops lie anywhere."""
    other_crops: int = Field(default=4, ge=0)
    flips: bool = True
    deepest_dimming: float = Field(default=0.05, gt=0, le=1)
    """The least factor by which the strong view multiplies the S/N of a source."""
    faintest_source: float = Field(default=SOURCE_SNR, gt=0)
    """The least S/N at which the strong view is taught to find a source."""


class TeacherSettings(Settings):
    """The parts of Nova Teacher and their weights. With `enabled` off, training is supervised alone."""

    enabled: bool = True
    cgps: bool = True
    cvcm: bool = True
    rotation_weight: bool = False
    burn_in: Share = 0.3
    """The share of the steps before the teachers start to follow the student."""
    momentum: Share = 0.95
    tau: Share = TAU
    tau_low: Share = TAU_LOW
    tau_sky: Share = 0.35
    """The supervised term does not teach a pseudo-label above this as sky. At 1 it teaches all as sky, as the paper
    does. Much lower, peaks of the noise are learned as sources."""
    pseudo_source_weight: float = Field(default=1.0, ge=0)
    """The weight of a pseudo-labelled source, where pseudo-labelled sky has 1."""
    pseudo_shape_weight: float = Field(default=0.1, ge=0)
    """The weight of a pseudo-label's ellipse, where a label's has 1. At 1, the teacher's early errors persist."""
    anchor: bool = True
    """Whether a pretrained start's own output is taught wherever nothing can be seen clearly."""
    unsupervised_weight: float = Field(default=0.5, ge=0)
    """Omega in Eq. 9."""
    cvcm_weight: float = Field(default=0.8, ge=0)
    """Lambda in Eq. 9."""


class TrainingConfig(Settings):
    """All the settings of one training run."""

    steps: int = Field(default=20_000, ge=1)
    seed: int = Field(default=0, ge=0)
    mixed_precision: bool = True
    imagenet: bool = False
    """Whether ResNet-50 starts from ImageNet weights, which are downloaded."""
    architecture: Architecture = Architecture()
    loss: LossSettings = LossSettings(confidence_weight=0.15)
    """A training set's ellipses are wide, so that each source has many cells in the confidence term."""
    optimiser: OptimiserSettings = OptimiserSettings()
    views: ViewSettings = ViewSettings()
    teacher: TeacherSettings = TeacherSettings()


COMPACT = TrainingConfig()
PAPER = COMPACT.replace(
    steps=120_000,
    imagenet=True,
    architecture={"backbone": "resnet50"},
    loss={"classification": "focal", "regression": "overlap", "confidence_weight": 1, "per_positive": True},
    optimiser={"kind": "sgd", "learning_rate": 0.0025, "weight_decay": 1e-4, "drops": (80 / 120, 110 / 120)},
    views={"side": 512, "labelled_crops": 2, "other_crops": 1, "deepest_dimming": 0.3},
    teacher={
        "tau_sky": 1,
        "pseudo_shape_weight": 1,
        "unsupervised_weight": 2,
        "rotation_weight": True,
        "burn_in": 6_400 / 120_000,
        "momentum": 0.9996,
    },
)
# Flips would erase what is fixed to the detector, and the pseudo-sources are what the user is correcting.
RETRAIN = COMPACT.replace(
    steps=120,
    loss={"confidence_weight": 1},
    optimiser={"learning_rate": 7e-4, "weight_decay": 0},
    views={"labelled_crops": 6, "other_crops": 2, "flips": False, "deepest_dimming": 0.02, "faintest_source": 7},
    teacher={"pseudo_source_weight": 0.3, "pseudo_shape_weight": 1, "unsupervised_weight": 2},
)
PRESETS = {"compact": COMPACT, "paper": PAPER}
_TEACHER_KEYS_OF_0_2 = {"trust": "pseudo_source_weight", "shape_trust": "pseudo_shape_weight"}
"""Files written for Nova 0.2 still work."""


def read_config(name: str | Path) -> TrainingConfig:
    """Return a preset by its name, or read a TOML file of changes to the preset that its key `base` names."""
    if name in PRESETS:
        return PRESETS[str(name)]
    if not Path(name).is_file():
        raise NovaError(f"'{name}' is neither a file nor one of the configurations {' and '.join(PRESETS)}.")
    try:
        changes = tomllib.loads(Path(name).read_text(encoding="utf-8-sig"))
        if (base := str(changes.pop("base", "compact"))) not in PRESETS:
            raise NovaError(f"base is {' or '.join(PRESETS)}, and not '{base}'.")
        if isinstance(teacher := changes.get("teacher"), dict):
            changes["teacher"] = {_TEACHER_KEYS_OF_0_2.get(key, key): value for key, value in teacher.items()}
        return PRESETS[base].replace(**changes)
    except (NovaError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise NovaError(f"{name}: {error}") from error
