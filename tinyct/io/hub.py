"""One revision of a model on the Hugging Face hub, fetched a file at a time into the usual cache."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tinyct.errors import TinyctError, require

_QUIET = threading.RLock()  # the client's log level and progress bars are process-wide


class Repository:
    """A file is absent only if the hub has said so, now or on an earlier visit that the cache recalls."""

    def __init__(self, name: str, revision: str | None, local_files_only: bool, progress: bool) -> None:
        purpose = f"{name} is not a folder, and fetching it by name"
        self.client = require("huggingface_hub", "hub", purpose)
        self.utils = require("huggingface_hub.utils", "hub", purpose)
        self.name, self.revision = name, revision
        self.local_files_only, self.progress = local_files_only, progress
        self.snapshot: Path | None = None
        # The cache keeps each commit's files in a folder named after it. Asking for that commit from
        # here on keeps the files consistent if the branch moves, and spares a request for cached ones.
        first = self.find("config.json") or self.find("modules.json") or self.find("tokenizer.json")
        if first is None:
            raise TinyctError(f"{name}: not a model, as it has no config.json")
        self.snapshot, self.revision = first.parent, first.parent.name

    def find(self, file: str) -> Path | None:
        if self.snapshot and self._cached(file) is False:
            return None
        try:
            with self._quiet():
                options = {"revision": self.revision, "local_files_only": self.local_files_only}
                return Path(self.client.hf_hub_download(self.name, file, **options))
        except Exception as error:  # which classes depends on the client's version and HTTP library
            if self._is_absent(error) or self._cached(file) is False:
                return None
            raise self._explain(error, file) from error

    def has(self, file: str) -> bool:
        if self._cached(file) is None and not self.local_files_only:
            try:
                with self._quiet():
                    url = self.client.hf_hub_url(self.name, file, revision=self.revision)
                    self.client.get_hf_file_metadata(url)
                return True
            except Exception as error:
                if not self._is_absent(error):
                    raise self._explain(error, file) from error
        return self.find(file) is not None  # nothing to download, but the cache notes an absence

    def _cached(self, file: str) -> bool | None:
        """True if the cache holds the file, False if it knows there is none, None if it cannot say."""
        entry = self.client.try_to_load_from_cache(self.name, file, revision=self.revision)
        return None if entry is None else isinstance(entry, str)

    def _is_absent(self, error: Exception) -> bool:
        # The client reports a failed connection as a kind of "entry not found".
        unreached = isinstance(error, self.utils.LocalEntryNotFoundError)
        status = getattr(getattr(error, "response", None), "status_code", None)
        if self.snapshot and status == 404:  # a mirror gives no more reason than that
            return True
        return isinstance(error, self.utils.EntryNotFoundError) and not unreached

    def _explain(self, error: Exception, file: str) -> TinyctError:
        errors = self.utils
        if isinstance(error, errors.GatedRepoError):
            cause = "the model is gated: ask for access on its page, then set HF_TOKEN"
        elif isinstance(error, (errors.RepositoryNotFoundError, errors.HFValidationError)):
            cause = "no such folder, and no such model on the Hugging Face hub (a private one needs HF_TOKEN)"
        elif isinstance(error, errors.RevisionNotFoundError):
            cause = f"the model has no revision {self.revision!r}"
        else:
            reason = " ".join(str(error.__cause__ or error).split())[:200]
            why = "local_files_only is set" if self.local_files_only else f"fetching it failed ({reason})"
            cause = f"{file} is not in the cache, and {why}"
            if self.snapshot:
                cause += f"; to use only the files at hand, give the folder {self.snapshot}"
            else:
                cause = f"no such folder; as a model on the hub, its {cause}"
        return TinyctError(f"{self.name}: {cause}")

    @contextmanager
    def _quiet(self) -> Iterator[None]:
        utils, logger = self.utils, logging.getLogger("huggingface_hub")
        with _QUIET:
            level, hide = logger.level, not (self.progress or utils.are_progress_bars_disabled())
            logger.setLevel(logging.CRITICAL)
            if hide:
                utils.disable_progress_bars()
            try:
                yield
            finally:
                logger.setLevel(level)
                if hide:
                    utils.enable_progress_bars()
