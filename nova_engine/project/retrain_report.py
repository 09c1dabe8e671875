"""What a Retrain changed, in the user's terms. It is stored beside the model, and is read without torch."""

from nova_engine.settings import Settings


class InstrumentReport(Settings):
    """How the detections changed on the tested images of one instrument."""

    name: str
    """The instrument's name in the header, or else the name of one of its images."""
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
    labels: int
    """The number of labels that it was trained on."""
    unused_labels: int = 0
    """The number of labels that were left out, because a short run can learn from only so many places."""
    corrections: int
    """The number of labels that the base model gets wrong."""
    corrected_before: int
    """How many of the corrections the model that was in use gets right."""
    corrected: int
    """How many of the corrections the new model gets right."""
    broken: int
    """The number of other labels that the new model gets wrong."""
    strength: float
    """The share of the training's change to the weights that was kept, from 0 to 1."""
    instruments: tuple[InstrumentReport, ...]
    most_changed_image: int | None = None
    """The id of the tested image on which the most sources came and went."""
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
    def headline(self) -> str:
        """One sentence that says whether the model is used, and how many of the corrections it has learned."""
        if self.refusal:
            return "The new model is not used."
        if not self.corrections:
            return "Your labels confirm the base model, so there was nothing to correct."
        earlier = f", against {self.corrected_before:,} before" if self.compared_with != self.base else ""
        return f"The new model gets {self.corrected:,} of your {_count(self.corrections, 'correction')} right{earlier}."

    @property
    def details(self) -> list[str]:
        """The sentences that follow the headline."""
        sentences = [self.refusal] if self.refusal else []
        for each in self.instruments:
            where = f"On images like {each.name}" if len(self.instruments) > 1 else "On the tested images"
            sentences.append(
                f"{where} it gains {_count(each.gained, 'source')} and loses {each.lost:,} of {each.before:,}."
            )
        if self.broken:
            sentences.append(f"It gets {_count(self.broken, 'other label')} wrong.")
        if self.strength < 1 and not self.refusal and self.corrected < self.corrections:
            sentences.append("It was kept close to the base model, because a larger change risked new errors.")
        unused = f" of {self.labels + self.unused_labels:,}" if self.unused_labels else ""
        plural = "s" * (self.labels + self.unused_labels != 1)
        return [*sentences, f"It was trained on {self.labels:,}{unused} label{plural}."]

    @property
    def summary(self) -> str:
        """The headline and the details as one paragraph."""
        return " ".join([self.headline, *self.details])


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
