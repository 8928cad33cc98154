"""The user's pretrained transformer, from a folder or the Hugging Face Hub. Only data is read: no code, no pickle."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from textent_dist.io.checksums import file_sha256
from textent_dist.model.hub import hub_name
from textent_dist.runtime.errors import UserError, import_extra

FILES = _CONFIG, _TOKENIZER, _WEIGHTS = "config.json", "tokenizer.json", "model.safetensors"


class PretrainedFiles:
    """A subclass says what the model is for."""

    option: ClassVar[str]
    """That with which a user names the model."""
    example: ClassVar[str]
    extra: ClassVar[str]
    """That which installs the libraries."""
    longest: ClassVar[int]
    """Tokens that the model must be able to read at once."""

    def __init__(self, source: str | Path) -> None:
        self.source, (self.folder, self.name) = str(source), _locate(source, self.extra)
        if missing := [name for name in FILES if not (self.folder / name).is_file()]:
            raise self.unfit(f"it has no {missing[0]}" if self.folder.is_dir() else "there is no such folder")

    def unfit(self, reason: object) -> UserError:
        reason = str(reason).strip().partition("\n")[0]
        return UserError(
            f"{self.source} cannot serve as {self.option} ({reason}); give a BERT-like model such as {self.example}"
        )

    @cached_property
    def checksums(self) -> dict[str, str]:
        return {name: file_sha256(self.folder / name) for name in (_TOKENIZER, _WEIGHTS)}

    @cached_property
    def tokenizer(self) -> Any:
        library = import_extra("tokenizers", self.extra)
        try:
            tokenizer = library.Tokenizer.from_file(str(self.folder / _TOKENIZER))
        except Exception as error:  # it raises nothing narrower
            raise self.unfit(f"{_TOKENIZER}: {error}") from None
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # "[SEP]" in a text is text
        if len(tokenizer.encode("")) != 2:
            raise self.unfit("its tokenizer does not mark a text's two ends")
        return tokenizer

    def load(self, most_layers: int | None = None) -> Any:
        """A new, frozen copy of its lowest layers, or of all."""
        library, damaged = import_extra("transformers", self.extra), import_extra("safetensors", self.extra)
        try:
            config = library.AutoConfig.from_pretrained(self.folder, trust_remote_code=False)
            if most_layers is not None:
                config.num_hidden_layers = min(config.num_hidden_layers, most_layers)
            if config.max_position_embeddings < self.longest:
                raise ValueError(f"it reads fewer than {self.longest} tokens")
            safely = {"use_safetensors": True, "trust_remote_code": False}
            with _silenced(library.logging):
                model, report = library.AutoModel.from_pretrained(
                    self.folder, config=config, dtype="float32", output_loading_info=True, **safely
                )
        except (OSError, ValueError, AttributeError, RuntimeError, damaged.SafetensorError) as error:
            raise self.unfit(error) from None
        if missing := sorted(name for name in report["missing_keys"] if not name.startswith("pooler.")):
            raise self.unfit(f"{_WEIGHTS} lacks {missing[0]}")
        return model.eval().requires_grad_(False)


def _locate(source: str | Path, extra: str) -> tuple[Path, str]:
    """Its folder, and a name that tells others where to get it. The Hub is asked only for what its cache lacks."""
    if not (name := hub_name(source)):
        return (folder := Path(source).expanduser()), folder.resolve().name
    hub, repo, revision = import_extra("huggingface_hub", extra), name["repo"], name["revision"]
    try:
        for file in FILES:
            cached = hub.try_to_load_from_cache(repo, file, revision=revision)
            path = cached if isinstance(cached, str) else hub.hf_hub_download(repo, file, revision=revision)
    except (OSError, ValueError) as error:
        reason = " ".join(str(error).split())
        raise UserError(f"{source} is no folder here, and has no {file} on the Hugging Face Hub: {reason}") from None
    folder = Path(path).parent
    return folder, f"{repo}@{folder.name}"


@contextmanager
def _silenced(logging: Any) -> Iterator[None]:
    """Loading would draw a bar, and list the weights of the layers that are left out."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
