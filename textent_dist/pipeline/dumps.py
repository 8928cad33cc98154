"""Which dump a run's `wikipedia:` inputs stand for. A stopped run goes on with the dump that it began on."""

import json
from collections.abc import Sequence
from pathlib import Path

from textent_dist.io.atomic import atomic_path
from textent_dist.io.cache_keys import file_stamp
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log
from textent_dist.training.data import Stamp

Dumps = dict[str, list[Stamp]]


class DumpRecord:
    """A file in the run's folder. The download cache keeps every dump that an unfinished run's record names."""

    def __init__(self, run: Path) -> None:
        self.unfinished, self.finished = run / "dumps.json", run / "dumps-finished.json"

    def choose(self, inputs: Sequence[str], restart: bool, has_steps_left: bool) -> Dumps:
        """The recorded dumps, or else the latest. `has_steps_left` says that the run trains on from a checkpoint."""
        names = [name for name in inputs if name.startswith("wikipedia:")]
        if not names:
            return {}
        from textent_dist.corpus.download import download_wikipedia

        recorded: Dumps = {}
        if not restart:
            recorded = _read(self.unfinished) or (_read(self.finished) if has_steps_left else {})
        dumps = {}
        for name in names:
            if name in recorded:
                dumps[name] = recorded[name]
                log.info("%s: going on with %s; --restart takes the latest dump", name, recorded[name][0][0])
            else:
                # Release 0.2.0 kept no record, so its checkpoints are tried with the dump in the cache.
                files = download_wikipedia(name, record=self.unfinished, prefer_cached=has_steps_left)
                dumps[name] = list(map(file_stamp, files))
        return dumps

    def begin(self, dumps: Dumps) -> None:
        if dumps:
            with atomic_path(self.unfinished) as partial:
                partial.write_text(json.dumps(dumps, indent=1))
        else:
            self.unfinished.unlink(missing_ok=True)
        self.finished.unlink(missing_ok=True)

    def finish(self) -> None:
        """Let the cache drop the dumps. A run that is made longer needs only their shards."""
        if self.unfinished.exists():
            self.unfinished.replace(self.finished)


def _read(path: Path) -> Dumps:
    if not path.exists():
        return {}
    try:
        stored = json.loads(path.read_bytes())
        return {name: [(file, size, time) for file, size, time in stamps] for name, stamps in stored.items()}
    except (ValueError, TypeError, AttributeError):
        raise UserError(f"{path} is damaged; delete it, and the run tries the dump in the cache") from None
