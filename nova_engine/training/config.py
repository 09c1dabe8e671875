"""One trainer's settings: the compact default, the paper's, Retrain's, or a TOML file that changes one of them."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from nova_engine.errors import NovaError
from nova_engine.network.base import Architecture
from nova_engine.network.cgps import TAU, TAU_LOW
from nova_engine.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]


class LossSettings(Settings):
    classification: Literal["cross_entropy", "focal"] = "cross_entropy"
    regression: Literal["l1", "overlap"] = "l1"
    centrality: bool = True
    confidence_weight: float = Field(default=1.0, gt=0)
    per_positive: bool = False
    """Divide by the number of positive cells, as Eq. 14 does, and not by the number of crops."""


class OptimiserSettings(Settings):
    kind: Literal["muon", "sgd"] = "muon"
    learning_rate: float = Field(default=3e-3, gt=0)
    weight_decay: float = Field(default=0.05, ge=0)
    drops: tuple[Share, ...] = ()
    """The shares of the run at which the rate falls tenfold. With none, it falls linearly."""


class ViewSettings(Settings):
    side: int = Field(default=64, ge=16, le=2048, multiple_of=16)
    labelled_crops: int = Field(default=4, ge=1)
    other_crops: int = Field(default=4, ge=0)
    flips: bool = True
    deepest_dimming: float = Field(default=0.3, gt=0, le=1)


class TeacherSettings(Settings):
    enabled: bool = True
    cgps: bool = True
    cvcm: bool = True
    rotation_weight: bool = False
    burn_in: Share = 0.3
    """The share of the steps before the teachers start to follow the student."""
    momentum: Share = 0.95
    tau: Share = TAU
    tau_low: Share = TAU_LOW
    trust: float = Field(default=1.0, ge=0)
    """What a pseudo-source weighs against pseudo-sky."""
    shape_trust: float = Field(default=0.1, ge=0)
    """What a pseudo-label's ellipse weighs against a label's. At full weight, the teacher's early errors stay."""
    unsupervised_weight: float = Field(default=0.5, ge=0)
    """Omega in Eq. 9."""
    cvcm_weight: float = Field(default=0.8, ge=0)
    """Lambda in Eq. 9."""


class TrainingConfig(Settings):
    steps: int = Field(default=20_000, ge=1)
    seed: int = Field(default=0, ge=0)
    mixed_precision: bool = True
    imagenet: bool = False
    """Start ResNet-50 from ImageNet weights, which are downloaded."""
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
    views={"side": 512, "labelled_crops": 2, "other_crops": 1},
    teacher={
        "shape_trust": 1,
        "unsupervised_weight": 2,
        "rotation_weight": True,
        "burn_in": 6_400 / 120_000,
        "momentum": 0.9996,
    },
)
# Flips would erase what is fixed to the detector, and the pseudo-sources are what the user is correcting.
RETRAIN = COMPACT.replace(
    steps=250,
    loss={"confidence_weight": 1},
    optimiser={"learning_rate": 7e-4, "weight_decay": 0},
    views={"labelled_crops": 6, "other_crops": 2, "flips": False, "deepest_dimming": 0.02},
    teacher={"trust": 0.3, "shape_trust": 1, "unsupervised_weight": 2},
)
PRESETS = {"compact": COMPACT, "paper": PAPER}


def read_config(name: str | Path) -> TrainingConfig:
    """A preset, or a TOML file of changes to the preset that its key `base` names."""
    if name in PRESETS:
        return PRESETS[str(name)]
    if not Path(name).is_file():
        raise NovaError(f"'{name}' is neither a file nor one of the configurations {' and '.join(PRESETS)}.")
    try:
        changes = tomllib.loads(Path(name).read_text(encoding="utf-8-sig"))
        if (base := str(changes.pop("base", "compact"))) not in PRESETS:
            raise NovaError(f"base is {' or '.join(PRESETS)}, and not '{base}'.")
        return PRESETS[base].replace(**changes)
    except (NovaError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise NovaError(f"{name}: {error}") from error
