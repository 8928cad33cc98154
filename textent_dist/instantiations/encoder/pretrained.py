"""The pretrained transformer that a detector is built on."""

from textent_dist.model.pretrained import PretrainedFiles

EXAMPLE = "intfloat/e5-small-v2"
LONGEST = 512
"""Tokens that it must be able to read at once."""


class Pretrained(PretrainedFiles):
    option, example, extra, longest = "--encoder", EXAMPLE, "encoder", LONGEST
