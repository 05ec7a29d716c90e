"""One revision of a model on the Hugging Face hub, fetched a file at a time into the usual cache."""

import json
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tinyct.errors import TinyctError, require
from tinyct.io.atomic import write_json

_QUIET = threading.RLock()  # the client's log level and progress bars are process-wide


class Repository:
    """A file is absent only if the hub has said so, now or earlier. A failed request is an error."""

    def __init__(self, name: str, revision: str | None, local_files_only: bool, progress: bool) -> None:
        purpose = f"{name} is not a folder, and fetching it by name"
        self.client = require("huggingface_hub", "hub", purpose)
        self.utils = require("huggingface_hub.utils", "hub", purpose)
        self.name, self.revision = name, revision
        self.local_files_only, self.progress = local_files_only, progress
        # The cache keeps each commit's files in a folder named after it. Asking for that commit from
        # here on keeps the files consistent if the branch moves, and spares a request for cached ones.
        with self._request("no such folder, and no such model in the cache"):
            self.snapshot = self._download("config.json").parent
        self.revision = self.snapshot.name
        self.listing = self.snapshot.parents[1] / ".tinyct" / f"{self.revision}.json"
        self.files = self._recall_files()

    def find(self, file: str) -> Path | None:
        if not self.has(file):
            return None
        with self._request(f"{file} is not in the cache"):
            return self._download(file)

    def has(self, file: str) -> bool:
        cached = self.client.try_to_load_from_cache(self.name, file, revision=self.revision)
        if cached is not None:
            return isinstance(cached, str)  # a path, or the client's note that there is no such file
        if self.files is None:
            advice = f"; to use only the files at hand, give the folder {self.snapshot}"
            with self._request(f"the cache cannot tell whether the model has {file}", advice):
                if self.local_files_only:
                    raise ConnectionError
                self.files = self.client.list_repo_files(self.name, revision=self.revision)
            with suppress(TinyctError):  # the cache may be read-only
                write_json(self.listing, self.files)
        return file in self.files

    def _recall_files(self) -> list[str] | None:
        """A commit's files never change, so a list of them from an earlier visit serves offline."""
        with suppress(OSError, ValueError):
            return json.loads(self.listing.read_bytes())
        with suppress(Exception):  # recent clients keep a list when they download a whole model
            return [file.path for file in self.client.get_cached_repo_tree(self.name, revision=self.revision)]
        return None

    def _download(self, file: str) -> Path:
        options = {"revision": self.revision, "local_files_only": self.local_files_only}
        return Path(self.client.hf_hub_download(self.name, file, **options))

    @contextmanager
    def _request(self, lack: str, advice: str = "") -> Iterator[None]:
        try:
            with self._quiet():
                yield
        except Exception as error:  # which classes depends on the client's version and HTTP library
            raise TinyctError(f"{self.name}: {lack}, and {self._explain(error)}{advice}") from error

    def _explain(self, error: Exception) -> str:
        if isinstance(error, self.utils.HFValidationError):
            return "that is not a valid name on the hub"
        if self.local_files_only:
            return "local_files_only is set"
        if isinstance(error, self.utils.GatedRepoError):
            return "the model is gated: ask for access on its page, then set HF_TOKEN"
        if isinstance(error, self.utils.RepositoryNotFoundError):
            return "the Hugging Face hub has none of that name (a private model needs HF_TOKEN)"
        if isinstance(error, self.utils.RevisionNotFoundError):
            return f"the hub has no revision {self.revision!r} of it"
        reason = (str(error.__cause__ or error).strip() or type(error).__name__).splitlines()[0]
        return f"the request to the hub failed ({reason[:300]})"

    @contextmanager
    def _quiet(self) -> Iterator[None]:
        logger = logging.getLogger("huggingface_hub")
        with _QUIET:
            level, hide = logger.level, not (self.progress or self.utils.are_progress_bars_disabled())
            logger.setLevel(logging.CRITICAL)
            if hide:
                self.utils.disable_progress_bars()
            try:
                yield
            finally:
                logger.setLevel(level)
                if hide:
                    self.utils.enable_progress_bars()
