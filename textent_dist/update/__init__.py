"""Following a knowledge base as it changes: without training (`update`), or by training on (`continuation`)."""

from textent_dist.update.changes import Changes
from textent_dist.update.refresh import update
from textent_dist.update.text import index_text, publish_text

__all__ = ["Changes", "index_text", "publish_text", "update"]
