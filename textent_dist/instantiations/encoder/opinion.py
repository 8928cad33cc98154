"""What a detector stores of its fine-tuned encoder, and how the two scores are joined."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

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
class Opinion:
    name: str
    """Of the pretrained model that the weights change."""
    checksums: dict[str, str]
    thresholds: Thresholds
    """For the joined score."""
    weights: Weights

    def check(self, pretrained: Pretrained) -> None:
        if pretrained.checksums != self.checksums:
            raise UserError(
                f"{pretrained.source} is not the model that this detector was trained with; give --encoder {self.name}"
            )


def tuned_model(pretrained: Pretrained, weights: Weights) -> "PairModel":
    from textent_dist.instantiations.encoder.model import PairModel

    model = PairModel(pretrained)
    model.settle(weights)
    return model


def join_scores(of_trees: np.ndarray, of_encoder: np.ndarray) -> np.ndarray:
    """A probability, from the trees' probability and the encoder's log-odds."""
    from scipy.special import expit, logit

    return expit((1 - _ENCODER_SHARE) * logit(of_trees) + _ENCODER_SHARE * (of_encoder - np.log(POSITIVE_WEIGHT)))
