"""Downloads a model's files from the Hugging Face hub."""

import json
import logging
import sys
from contextlib import suppress
from pathlib import Path

from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.utils.tqdm import disable_progress_bars

from depthscope.inputs.helper import Refusal

SHARD_INDEX = "model.safetensors.index.json"
OPTIONAL_FILES = {
    "tokenizer": ("tokenizer.json", "vocab.txt", "vocab.json"),
    "preprocessor": ("preprocessor_config.json",),
}


class Absent(Refusal):
    """The hub says that the model has no such file, or is out of reach and never gave us one."""


def hub_answers(repository: str) -> bool:
    """Asked once, since a download would try again for half a minute."""
    try:
        get_hf_file_metadata(hf_hub_url(repository, "config.json"))
    except Exception as error:  # a connection's errors differ between versions of the library
        return isinstance(error, errors.HfHubHTTPError | errors.HFValidationError)
    return True


def status_of(error: BaseException | None) -> int | None:
    """The library wraps some HTTP errors in others."""
    if error is None:
        return None
    response = getattr(error, "response", None)
    return status_of(error.__cause__) if response is None else int(response.status_code)


class Repository:
    """All its files come from the commit of the first."""

    def __init__(self, model: str) -> None:
        self.name, _, self.revision = model.partition("@")
        self.online = hub_answers(self.name)

    def fetch(self, name: str) -> Path:
        try:
            file = hf_hub_download(
                self.name, name, revision=self.revision or None, local_files_only=not self.online
            )
        except (errors.HfHubHTTPError, errors.EntryNotFoundError, ValueError) as error:
            raise self.refusal(name, error) from error
        self.revision = Path(file).parent.name
        return Path(file).absolute()

    def refusal(self, name: str, error: Exception) -> Refusal:
        status = status_of(error)
        if not self.online:
            return Absent(self.unreachable())
        if isinstance(error, errors.GatedRepoError):
            return Refusal("it is gated; accept its licence, and set HF_TOKEN")
        if status == 403:
            return Refusal(f"{constants.ENDPOINT} refuses its {name} (HTTP 403); check HF_TOKEN")
        unanswered = isinstance(error, errors.LocalEntryNotFoundError)
        if status == 404 and unanswered:  # A mirror's 404 does not say what is missing.
            return Absent(f"{constants.ENDPOINT} has no such model, or no {name} for it")
        if status not in (None, 401, 404) or unanswered:
            answer = f" (HTTP {status})" if status else ""
            return Refusal(f"{constants.ENDPOINT} did not send its {name}{answer}; try again later")
        if isinstance(error, errors.EntryNotFoundError):
            return Absent(f"it has no {name}")
        return Refusal(
            "it is no folder here, and the hub has no such model or revision, or keeps it private"
        )

    def unreachable(self) -> str:
        return (
            f"it is no folder here, and {constants.ENDPOINT} cannot be reached; check the network"
        )

    def first_of(self, *names: str) -> Path | None:
        for name in names:
            with suppress(Absent):
                return self.fetch(name)
        return None


def fetch_weights(repository: Repository) -> None:
    file = repository.first_of("model.safetensors", SHARD_INDEX)
    if file is None and not repository.online:
        raise Refusal(repository.unreachable())
    if file is None:
        raise Refusal("it has no safetensors, and pickled weights are never loaded")
    if file.name != SHARD_INDEX:
        return
    try:
        shards = sorted(set(json.loads(file.read_bytes())["weight_map"].values()))
    except (ValueError, KeyError) as error:
        raise Refusal(f"its {SHARD_INDEX} is damaged") from error
    for shard in shards:
        if "/" not in shard:  # the command refuses any other
            repository.fetch(shard)


def download(need: str, model: str) -> Path:
    """Returns the folder that has the model's config, weights, tokenizer or preprocessor."""
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    if not sys.stderr.isatty():
        disable_progress_bars()
    repository = Repository(model)
    # The command knows whether it can do without a tokenizer, and it refuses an adapter.
    names = OPTIONAL_FILES.get(need, ())
    file = repository.first_of(*names, "config.json", "adapter_config.json")
    folder = (file or repository.fetch("config.json")).parent
    if need == "weights" and repository.first_of("adapter_config.json") is None:
        fetch_weights(repository)
    return folder
