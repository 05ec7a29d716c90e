"""One revision of a model on the Hugging Face hub, fetched a file at a time into the hub's cache."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tinyct.errors import TinyctError, require, warn

_BARS = threading.RLock()  # the client's switch for its progress bars is process-wide


class Repository:
    """A commit on the hub. Its list of `files` says which are absent, so a failed request is an error."""

    def __init__(
        self,
        name: str,
        revision: str | None,
        local_files_only: bool,
        progress: bool,
        cache_folder: str | os.PathLike[str] | None = None,
        token: str | bool | None = None,
    ) -> None:
        purpose = f"{name} is not a folder, and fetching it by name"
        self.client = require("huggingface_hub", "huggingface_hub", purpose)
        self.errors = require("huggingface_hub.errors", "huggingface_hub", purpose)
        self.utils = require("huggingface_hub.utils", "huggingface_hub", purpose)
        self.name = name
        self.revision = revision
        self.progress = progress
        self.cache = {} if cache_folder is None else {"cache_dir": cache_folder}
        self.login = {} if token is None else {"token": token}
        self.offline = ""  # or the reason
        if self.client.is_offline_mode():
            self.offline = "offline mode is on (HF_HUB_OFFLINE)"
        elif local_files_only:
            self.offline = "offline mode is on (local_files_only)"

        # The client finds the commit, and keeps the list of its files in the cache. It is asked for little.
        patterns = [] if self.offline else ["config.json", "tokenizer_config.json", "modules.json"]
        with self._request("no such folder, and no such model in the cache", progress=False):
            snapshot = Path(self.client.snapshot_download(name, allow_patterns=patterns, **self._options()))
            # Asking for that commit from here on keeps the files consistent if the branch moves.
            self.revision = snapshot.name
        self.files = self._list_files(snapshot)

    def find(self, file: str) -> Path | None:
        if file not in self.files:
            return None
        with self._request(f"{file} is not in the cache", self.progress):
            return Path(self.client.hf_hub_download(self.name, file, **self._options()))

    def _list_files(self, snapshot: Path) -> set[str]:
        try:
            tree = self.client.get_cached_repo_tree(self.name, revision=self.revision, **self.cache)
            return {file.path for file in tree}
        except self.errors.CachedRepoTreeNotFoundError:  # they were fetched one by one, or by an old client
            reason = self.offline or "the list could not be fetched"
            warn(
                f"{self.name}: {reason}, and the cache has no list of the model's files, so those in the "
                "cache are taken to be all. Load it once online to be sure"
            )
            return {path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*") if path.is_file()}

    def _options(self) -> dict[str, object]:
        return {"revision": self.revision, "local_files_only": bool(self.offline), **self.cache, **self.login}

    @contextmanager
    def _request(self, problem: str, progress: bool) -> Iterator[None]:
        try:
            with _BARS, ExitStack() as cleanup:
                if not progress and not self.utils.are_progress_bars_disabled():
                    self.utils.disable_progress_bars()
                    cleanup.callback(self.utils.enable_progress_bars)
                yield
        except Exception as error:  # which classes depends on the client's version and HTTP library
            if self.offline:
                raise TinyctError(f"{self.name}: {self.offline}: {problem}") from error
            raise TinyctError(f"{self.name}: {problem}, and {self._explain(error)}") from error

    def _explain(self, error: Exception) -> str:
        if isinstance(error, self.errors.HFValidationError):
            return "that is not a valid name on the hub"
        if isinstance(error, self.errors.GatedRepoError):
            return "the model is gated: ask for access on its page, then set HF_TOKEN"
        if isinstance(error, self.errors.RepositoryNotFoundError):
            return "the Hugging Face hub has none of that name (a private model needs HF_TOKEN)"
        if isinstance(error, self.errors.RevisionNotFoundError):
            return f"the hub has no revision {self.revision!r} of it"
        reason = (str(error.__cause__ or error).strip() or type(error).__name__).splitlines()[0]
        return f"the request to the hub failed ({reason[:300]})"
