"""Choosing how much of a training to keep, by blending the trained weights with those that it started from."""

from dataclasses import dataclass, replace

from nova_engine.network.model import Model
from nova_engine.progress import Progress, silent
from nova_engine.retraining.acceptance import TOLERANCE, Tally
from nova_engine.retraining.detections import CachedModel
from nova_engine.retraining.plan import TrainingPlan

STRENGTHS = (1.0, 0.5, 0.2)
"""The shares of the training's change to the weights that are tested in turn, until one passes."""


@dataclass(frozen=True)
class Selection:
    """The model that a Retrain keeps."""

    model: CachedModel
    strength: float
    refusal: str
    """Why it must not be used, or nothing if it has passed."""


def select_model(plan: TrainingPlan, trained: Model, in_use: CachedModel, progress: Progress = silent) -> Selection:
    """Return the strongest blend that passes on every instrument and shows a gain.

    If none shows a gain, it is the weakest that passes, since a change that mends nothing can only harm other frames.
    If none passes, it is the trained model with its refusal.
    """
    strengths, tested = list(STRENGTHS), []
    if plan.start.model.clumps and not in_use.model.clumps:
        strengths.append(0.0)  # Listing the clumps that the user has marked is a gain, even with the starting weights.
    for tried, strength in enumerate(strengths):
        progress(tried / len(strengths), "Testing the new model")
        candidate = replace(plan.start, model=blend(plan.start.model, trained, strength))
        selection = Selection(candidate, strength, refusal(plan, candidate, in_use))
        if not selection.refusal and _shows_gain(plan, candidate):
            return selection
        tested.append(selection)
    return next((each for each in reversed(tested) if not each.refusal), tested[0])


def _shows_gain(plan: TrainingPlan, candidate: CachedModel) -> bool:
    """Return whether a model mends a label, or is estimated to make fewer errors than the base, on some instrument."""
    tallies = (Tally.of(plan.start, candidate, tests) for tests in plan.tests.values())
    return any(tally.labels_mended or tally.added_errors(plan.intent) < 0 for tally in tallies)


def blend(start: Model, trained: Model, strength: float) -> Model:
    """Return the model whose weights lie this share of the way from the starting ones to the trained ones."""
    first, last = start.network.weights, trained.network.weights
    weights = {name: (1 - strength) * first[name] + strength * last[name] for name in last}
    return replace(trained, network=replace(trained.network, weights=weights))


def refusal(plan: TrainingPlan, candidate: CachedModel, in_use: CachedModel) -> str:
    """Return why a model fails on the first instrument on which it does, or nothing if it passes on all.

    A model in use that Retrain made is itself judged against the base, under today's labels. Errors then cannot pile
    up from one Retrain to the next, and what was learned from labels that have since been erased can go.
    """
    start, history = plan.start, in_use.model.history
    is_base = in_use.model.network is start.model.network
    is_retrained = not is_base and bool(history) and history[-1].get("training") == "retrain"
    for instrument, tests in plan.tests.items():
        subject = f"On images like {instrument.name} it" if len(plan.tests) > 1 else "It"
        tally = Tally.of(start if is_base or is_retrained else in_use, candidate, tests)
        if (errors := tally.added_errors(plan.intent)) > tally.tolerance:
            return f"{subject} {tally.worst_change(plan.intent)}."
        if is_retrained and errors > Tally.of(start, in_use, tests).added_errors(plan.intent) + TOLERANCE:
            return f"{subject} does less well than the model in use."
    return ""
