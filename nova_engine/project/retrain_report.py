"""What a Retrain changed, in the user's terms. It is stored beside the model, and is read without torch."""

from nova_engine.errors import counted
from nova_engine.settings import Settings


class LabelReport(Settings):
    """How the new model does on the user's marks and rejections."""

    trained_on: int
    corrections: int
    """The number of labels that the base model gets wrong."""
    corrected_before: int
    """How many of the corrections the model that was in use gets right."""
    corrected: int
    """How many of the corrections the new model gets right."""
    broken: int
    """The number of other labels that the new model gets wrong."""


class InstrumentReport(Settings):
    """How the detections changed on the tested images of one instrument."""

    name: str
    """The name of one of its images."""
    most_changed_image: int
    """The id of the image on which the most sources came and went."""
    before: int
    """The number of sources that the earlier model lists there."""
    gained: int
    lost: int


class RetrainReport(Settings):
    """How a retrained model compares with the model that was in use, at the project's threshold."""

    compared_with: int
    """The number of the model that was in use."""
    base: int
    """The number of the model that the training started from."""
    refusal: str = ""
    """Why the new model was not put into use, as a whole sentence. It is empty if it was."""
    labels: LabelReport
    labels_in_project: int
    """This includes unsure and ignored labels, and those that a short run had no room for."""
    strength: float
    """The share of the training's change to the weights that was kept, from 0 to 1."""
    instruments: tuple[InstrumentReport, ...]
    device: str
    losses: tuple[float, ...]
    """The total loss at each step."""

    @property
    def gained(self) -> int:
        """The number of sources on the tested images that only the new model lists."""
        return sum(instrument.gained for instrument in self.instruments)

    @property
    def lost(self) -> int:
        """The number of sources on the tested images that only the earlier model lists."""
        return sum(instrument.lost for instrument in self.instruments)

    @property
    def most_changed_image(self) -> int | None:
        """The id of an image that shows the changes well, or None if no source came or went."""
        most = max(self.instruments, key=lambda instrument: instrument.gained + instrument.lost)
        return most.most_changed_image if most.gained + most.lost else None

    @property
    def headline(self) -> str:
        """One sentence that says whether the model is used, and how many of the corrections it has learned."""
        if self.refusal:
            return "The new model is not used."
        if not self.labels.corrections:
            return "Your labels confirm the base model, so there was nothing to correct."
        earlier = f", against {self.labels.corrected_before:,} before" if self.compared_with != self.base else ""
        corrections = counted(self.labels.corrections, "correction")
        return f"The new model gets {self.labels.corrected:,} of your {corrections} right{earlier}."

    @property
    def details(self) -> list[str]:
        """The sentences that follow the headline."""
        sentences = [self.refusal] if self.refusal else []
        for each in self.instruments:
            where = f"On images like {each.name}" if len(self.instruments) > 1 else "On the tested images"
            sentences.append(
                f"{where} it gains {counted(each.gained, 'source')} and loses {each.lost:,} of {each.before:,}."
            )
        if self.labels.broken:
            sentences.append(f"It gets {counted(self.labels.broken, 'other label')} wrong.")
        if self.strength < 1 and not self.refusal and self.labels.corrected < self.labels.corrections:
            sentences.append("It was kept close to the base model, because a larger change risked new errors.")
        some = f"{self.labels.trained_on:,} of " if self.labels.trained_on < self.labels_in_project else ""
        return [*sentences, f"It was trained on {some}{counted(self.labels_in_project, 'label')}."]

    @property
    def summary(self) -> str:
        """The headline and the details as one paragraph."""
        return " ".join([self.headline, *self.details])
