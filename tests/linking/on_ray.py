"""Run in isolation: Ray builds and links as one process does, though a worker is killed, and so does a killed job."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from tests.linking.wiki import SCIENCE, write
from textent_dist.linking import Linker, build_linker
from textent_dist.linking.job import LinkTask, link_files
from textent_dist.runtime.parallel import Workers


class DiesOnce(LinkTask):
    def _links(self, place, record):
        if record["title"] == "texts.txt:5000" and Path("fuse").exists():
            Path("fuse").unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return super()._links(place, record)


def link(out, workers):
    link_files(DiesOnce(Linker.load("linker")), ["texts.txt"], Path(out), lines=True, workers=workers)
    return Path(out).read_bytes()


def main():
    ray, corpus = Workers(2, "local"), [write(Path(f"{half}.jsonl"), SCIENCE[half::2]) for half in range(2)]
    build_linker(corpus, "linker", workers=Workers(1))
    build_linker(corpus, "on-ray", workers=ray)
    assert Path("on-ray/linker.safetensors").read_bytes() == Path("linker/linker.safetensors").read_bytes()

    Path("texts.txt").write_text("".join(f"Mercury {n} {('Zinc', 'Venus')[n % 2]}\n" for n in range(12_000)))
    expected = link("plain.jsonl", Workers(1))
    Path("fuse").touch()
    assert link("ray.jsonl", ray) == expected and not Path("fuse").exists()

    Path("fuse").touch()
    assert subprocess.run([sys.executable, __file__, ".", "killed.jsonl"]).returncode == -signal.SIGKILL
    assert max(path.stat().st_size for path in Path().glob(".killed.jsonl.*")) and not Path("killed.jsonl").exists()
    assert link("killed.jsonl", ray) == expected


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    link(sys.argv[2], Workers(1)) if sys.argv[2:] else main()
