"""Replacing what the user named: by both ways of swapping folders, with kills, other runs and full disks."""

import errno
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from textent_dist.io import atomic, outputs
from textent_dist.io.outputs import check_out_file, claim, claim_file, scratch_folder, writing
from textent_dist.io.stored import StoredFormat
from textent_dist.runtime.errors import UserError

THING = StoredFormat("thing", 1, "thing.json", checked=("data",), owned=("parts/part-*", "report"))
KILLED_WRITER = """
import os, signal, sys
from pathlib import Path
from tests.io.test_outputs import THING, atomic, scratch_folder, write_thing

out, exchange = Path(sys.argv[1]), sys.argv[2] == "True"
if not exchange:
    atomic._exchange = lambda *_: False

def die_before_a_step(event, arguments):
    global steps
    if event in ("os.mkdir", "os.link", "os.chmod", "os.rename", "os.remove", "os.rmdir"):
        steps -= 1
        if steps < 0:
            os.kill(os.getpid(), signal.SIGKILL)

for line in sys.stdin:
    steps = int(line)
    if not (child := os.fork()):
        sys.addaudithook(die_before_a_step)
        with THING.claim(out, overwrite=True), scratch_folder(out):
            write_thing(out, "new")
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@pytest.fixture(params=[True, False], ids=["one exchange", "two renames"])
def exchange(request, monkeypatch):
    if not request.param:
        monkeypatch.setattr(atomic, "_exchange", lambda *_: False)
    return request.param


@pytest.fixture
def out(tmp_path):
    write_thing(tmp_path / "out", "old")
    return tmp_path / "out"


def write_thing(out, text):
    with THING.writing(out) as folder:
        (folder / "parts").mkdir()
        for name in ("data", f"parts/part-{text}"):
            (folder / name).write_text(text)
        THING.write(folder, {"text": text})


def read_thing(out):
    with THING.opening(out) as header:
        assert [path.name for path in out.glob("parts/part-*")] == [f"part-{header['text']}"]
        return header["text"]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@contextmanager
def another_run():
    with ThreadPoolExecutor(1) as pool:
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


def test_a_kill_at_any_step_leaves_the_old_folder_or_the_new(out, exchange):
    (out / "LICENSE").write_text("mine")
    command = [sys.executable, "-c", KILLED_WRITER, out, str(exchange)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": Path(__file__).parents[2]}
    found, cut_off = [], False
    with subprocess.Popen(command, **pipes) as writer:
        for steps in range(100):
            print(steps, file=writer.stdin, flush=True)
            if (code := int(writer.stdout.readline())) == 0:
                break
            assert code == -signal.SIGKILL
            cut_off |= not out.exists()
            found.append(read_thing(out))
            assert (out / "LICENSE").read_text() == "mine"
            write_thing(out, "old")
            assert list(out.parent.iterdir()) == [out]
    assert code == 0 and set(found) == {"old", "new"} and read_thing(out) == "new"
    assert cut_off or exchange


def test_the_users_files_links_and_modes_are_kept(out, tmp_path, exchange):
    (out / ".git" / "empty").mkdir(parents=True)
    for name in (".git/HEAD", "parts/notes", "run.sh", "report"):
        (out / name).write_text(name)
    (out / "run.sh").chmod(0o750), out.chmod(0o710)
    (out / "corpus").symlink_to(tmp_path), (out / "dangling").symlink_to("nowhere")
    write_thing(out, "new")
    assert read_thing(out) == "new" and not (out / "report").exists()
    assert all((out / name).read_text() == name for name in (".git/HEAD", "parts/notes", "run.sh"))
    assert (out / ".git" / "empty").is_dir() and (mode(out / "run.sh"), mode(out)) == (0o750, 0o710)
    assert ((out / "corpus").readlink(), (out / "dangling").readlink()) == (tmp_path, Path("nowhere"))
    assert list(tmp_path.iterdir()) == [out]


def test_the_users_files_are_copied_where_there_are_no_hard_links(out, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    (out / "LICENSE").write_text("mine")
    monkeypatch.setattr(os, "link", refuse)
    write_thing(out, "new")
    assert (out / "LICENSE").read_text() == "mine"


def test_a_private_folder_is_private_while_it_is_replaced(out):
    out.chmod(0o700)
    with THING.writing(out) as folder:
        assert mode(folder) == 0o700


def test_a_link_to_the_output_stays_a_link(out, tmp_path, exchange):
    (tmp_path / "link").symlink_to(out)
    write_thing(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink() and read_thing(out) == "new"
    (tmp_path / "file").touch(0o600), (tmp_path / "file link").symlink_to("file")
    with writing(tmp_path / "file link") as partial:
        partial.write_text("new")
    assert (tmp_path / "file").read_text() == "new" and mode(tmp_path / "file") == 0o600


def test_a_users_file_with_one_of_our_names_is_not_replaced(out, tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs" / "data").write_text("mine")
    with pytest.raises(UserError, match="data is not part of a thing"):
        write_thing(tmp_path / "theirs", "new")
    (out / "extra").write_text("mine")
    with pytest.raises(UserError, match="extra would be lost"), THING.writing(out) as folder:
        (folder / "extra").write_text("ours")
    assert (tmp_path / "theirs" / "data").read_text() == (out / "extra").read_text() == "mine"


def test_a_file_in_the_old_manifest_is_not_the_users(out):
    (out / "extra").touch()
    THING.write(out, {"files": ["extra"]})
    write_thing(out, "new")
    assert (out / "extra").exists()
    THING.write(out, {"files": {"extra": {}}})
    write_thing(out, "new")
    assert not (out / "extra").exists()


def test_a_second_run_is_refused_and_disturbs_nothing(out, tmp_path):
    (tmp_path / "link").symlink_to(out)
    with another_run() as run, scratch_folder(out) as scratch:
        for name in ("out", "link", "out"):
            with pytest.raises(UserError, match="another run is writing"):
                run(write_thing, tmp_path / name, "second")
        run(write_thing, tmp_path / "other-out", "second")
        assert scratch.is_dir() and run(read_thing, out) == "old"
        write_thing(out, "first")
    assert read_thing(out) == "first" and sorted(os.listdir(tmp_path)) == ["link", "other-out", "out"]  # noqa: PTH208


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's device that is always full")
@pytest.mark.parametrize("replacing", [THING.writing, writing], ids=["folder", "file"])
def test_a_full_disk_names_the_output_and_keeps_the_old_one(out, replacing):
    target = out if replacing == THING.writing else out / "data"
    with pytest.raises(UserError, match=f"cannot write {target}: the disk is full"), replacing(target):
        Path("/dev/full").write_text("new")
    assert read_thing(out) == "old" and not list(out.parent.rglob(".*"))


def test_an_output_file_that_must_not_be_replaced_is_refused(tmp_path):
    (tmp_path / "in").touch(), os.link(tmp_path / "in", tmp_path / "same"), os.mkfifo(tmp_path / "pipe")
    check_out_file(tmp_path / "in", True, [None, "wikipedia:simple"])
    for name, overwrite, inputs, reason in [
        ("", True, [], "is a folder"),
        ("in", False, [], "--overwrite"),
        ("same", True, [tmp_path / "in"], "is an input too"),
    ]:
        with pytest.raises(UserError, match=reason):
            check_out_file(tmp_path / name, overwrite, inputs)
    with pytest.raises(UserError, match="a device or a pipe"), claim(tmp_path / "pipe"):
        pass


def test_a_file_that_another_run_finishes_just_before_the_lock_is_kept(tmp_path, monkeypatch):
    out, exclusive = tmp_path / "out.csv", outputs.exclusive
    monkeypatch.setattr(outputs, "exclusive", lambda *lock: out.write_text("theirs") and exclusive(*lock))
    with pytest.raises(UserError, match="--overwrite"), claim_file(out, overwrite=False):
        out.write_text("ours")
    assert out.read_text() == "theirs"


def test_a_full_disk_in_a_scratch_folder_names_the_output(tmp_path):
    out = tmp_path / "model"
    with pytest.raises(UserError, match=f"cannot write {out}:"), scratch_folder(out) as scratch, claim(scratch / "a"):
        raise OSError(errno.ENOSPC, "No space left on device")
