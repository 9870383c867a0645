"""The options of ``train``, shared by every kind of head."""

from collections.abc import Sequence
from dataclasses import dataclass

from reelseek.core.errors import ReelseekError, unknown

RETRIEVAL_HEADS = ("laff", "laff-ml", "attention-free", "mhsa", "w2vv", "sea", "je", "mmt")
PROCEDURE_HEADS = ("cat", "tsn", "trn", "tsm", "swin")


@dataclass(frozen=True)
class TrainOptions:
    """Options left as ``None`` or empty take the recipe's value.

    Attributes:
        features: Stored video features. By default, all that cover the training videos.
        text: Text features: stored text-aligned features, ``bow``, ``gru``, ``bert[:MODEL]``, ``w2v:FILE``.
        recipe: ``default``, or ``paper`` for the authors' settings.
        frame_features: The features that LAFF-ml attends over frame by frame.
        lead_weight: JE's fixed weight on its first video feature.
        end_to_end: Train a procedure head's backbone too, from the video files.
        without: Parts of CAT to leave out: ``encoder``, ``alignment``.
        backbone: The timm model of an end-to-end head, with ``@FILE`` for local weights.
        size: Its input's ``HEIGHTxWIDTH``.
    """

    features: Sequence[str] = ()
    text: Sequence[str] = ()
    recipe: str = "default"
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    seed: int = 0
    frame_features: Sequence[str] = ()
    lead_weight: float | None = None
    end_to_end: bool = False
    without: Sequence[str] = ()
    backbone: str | None = None
    size: str = "180x320"

    def check_for(self, head: str) -> None:
        """Refuse an option that this head would ignore."""
        sees_pictures = head == "swin" or (head in PROCEDURE_HEADS and self.end_to_end)
        applies = {
            "text": (head in RETRIEVAL_HEADS, "retrieval heads"),
            "frame_features": (head == "laff-ml", "laff-ml"),
            "lead_weight": (head == "je", "je"),
            "end_to_end": (head in PROCEDURE_HEADS, "procedure heads"),
            "without": (head == "cat", "cat"),
            "backbone": (sees_pictures, "procedure heads with --end-to-end"),
            "size": (sees_pictures, "procedure heads with --end-to-end"),
        }
        for name, (does_apply, where) in applies.items():
            value = getattr(self, name)
            if not does_apply and value and value != getattr(TrainOptions, name):
                raise ReelseekError(f"--{name.replace('_', '-')} is for {where}, and would do nothing for {head}.")

    def __post_init__(self) -> None:
        if self.recipe not in ("default", "paper"):
            raise unknown("recipe", self.recipe, ("default", "paper"))
        for part in set(self.without) - {"encoder", "alignment"}:
            raise unknown("part of CAT", part, ("encoder", "alignment"))
        for name, lowest in (("epochs", 1), ("batch_size", 2), ("seed", 0), ("learning_rate", 1e-12)):
            if (value := getattr(self, name)) is not None and not value >= lowest:
                raise ReelseekError(f"--{name.replace('_', '-')} must be at least {lowest:g}, not {value}.")
        if self.lead_weight is not None and not 0 < self.lead_weight < 1:
            raise ReelseekError(f"--lead-weight must lie between 0 and 1, not {self.lead_weight}.")
