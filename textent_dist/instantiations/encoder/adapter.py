"""What a detector stores of its fine-tuned encoder, and how the encoder's score is blended with the trees'."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit, logit

from textent_dist.instantiations.encoder.pretrained import Pretrained
from textent_dist.instantiations.metrics import Thresholds
from textent_dist.instantiations.network import Weights
from textent_dist.runtime.errors import UserError

if TYPE_CHECKING:
    from textent_dist.instantiations.encoder.model import PairModel

POSITIVE_WEIGHT = 2
"""How much more a yes counts than a no in fine-tuning, which multiplies the encoder's odds."""
_ENCODER_SHARE = 0.7


@dataclass(frozen=True)
class EncoderAdapter:
    """What fine-tuning adds to a pretrained transformer: LoRA matrices, and a head that scores pairs."""

    name: str
    """Of the pretrained model that the weights change."""
    checksums: dict[str, str]
    thresholds: Thresholds
    """For the blended score."""
    weights: Weights

    def check(self, pretrained: Pretrained) -> None:
        if pretrained.checksums != self.checksums:
            raise UserError(
                f"{pretrained.source} is not the model that this detector was trained with; give --encoder {self.name}"
            )


def tuned_model(pretrained: Pretrained, weights: Weights) -> "PairModel":
    from textent_dist.instantiations.encoder.model import PairModel

    model = PairModel(pretrained)
    model.merge_lora(weights)
    return model


def blend_scores(tree_probabilities: np.ndarray, encoder_log_odds: np.ndarray) -> np.ndarray:
    """Probabilities from a weighted mean of the two log-odds."""
    unweighted = encoder_log_odds - np.log(POSITIVE_WEIGHT)
    return expit((1 - _ENCODER_SHARE) * logit(tree_probabilities) + _ENCODER_SHARE * unweighted)
