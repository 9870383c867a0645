"""Texts as an encoder's vectors, with those that recur computed once and kept."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from reelseek.core.arrays import Array, positions_in, slices, unit
from reelseek.core.derived import is_sound, write_derived
from reelseek.core.errors import ReelseekError
from reelseek.core.files import cache_folder, digest, hash64, stats_of
from reelseek.core.hardware import Hardware
from reelseek.core.progress import task
from reelseek.extract.encoders import languages
from reelseek.extract.encoders.languages import AnyLanguage, may_be_foreign
from reelseek.extract.encoders.protocol import TextEncoder, weights_checksum_of
from reelseek.extract.encoders.spec import Spec
from reelseek.extract.encoders.text_tower import load_text_encoder, text_precision
from reelseek.store.feature import Feature
from reelseek.store.store import Store

_TEXTS_A_FILE = 2048
_TEXTS_A_STEP = 256


class TextVectors:
    """Texts to ``(texts, dim) float16``. The encoder is loaded only when a text is not in the cache."""

    def __init__(
        self, name: str, folder: Path, load: Callable[[], TextEncoder], *, to_unit: bool = True, english: bool = False
    ) -> None:
        self._reads_any_language = not english
        self._name, self._folder, self._load, self._to_unit = name, folder, load, to_unit
        self._encoder: TextEncoder | None = None
        self._loading = threading.Lock()
        # A scorer and its head ask for the same texts in turn.
        self._lately = lru_cache(4)(lambda texts, keep: self._kept(texts) if keep else self._fresh(texts))

    @property
    def encoder(self) -> TextEncoder:
        with self._loading:
            if self._encoder is None:
                self._encoder = self._load()
            return self._encoder

    def encode(self, texts: Sequence[str], *, keep: bool) -> Array:
        """Without ``keep`` the disk is not touched, which is quicker for a few queries and leaves no trace of them."""
        return self._lately(tuple(texts), keep)

    def reads(self, text: str) -> bool:
        """Whether it knows the text's language."""
        if self._reads_any_language or not may_be_foreign(text):
            return True
        encoder = self.encoder
        return encoder.reads(text) if isinstance(encoder, AnyLanguage) else True

    def share_read(self, text: str) -> float:
        encoder = self.encoder
        return encoder.share_read(text) if isinstance(encoder, AnyLanguage) else 1.0

    def _fresh(self, texts: Sequence[str]) -> Array:
        vectors = np.asarray(self.encoder.encode_text(list(texts)))
        return (unit(vectors) if self._to_unit else vectors).astype(np.float16)

    def _kept(self, texts: Sequence[str]) -> Array:
        hashes = np.array([hash64(text.encode(errors="replace")) for text in texts], np.uint64)
        keys, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        found: list[tuple[Array, Array]] = []
        missing = np.ones(len(keys), bool)
        for table in self._tables():
            at = positions_in(keys, table["key"])
            found.append((at[at >= 0], table["vector"][at >= 0]))
            missing[at[at >= 0]] = False
            if not missing.any():
                break
        # In order of length, so that texts of as many tokens meet in a batch.
        todo = np.flatnonzero(missing)
        todo = todo[np.argsort([len(texts[number]) for number in first[todo]], kind="stable")]
        with task(f"Encoding text with {self._name}", len(todo), "texts") as advance:
            for places in (todo[part] for part in slices(len(todo), _TEXTS_A_FILE)):
                blocks = []
                for step in slices(len(places), _TEXTS_A_STEP):
                    blocks.append(self._fresh([texts[number] for number in first[places[step]]]))
                    advance(len(blocks[-1]), "")
                found.append((places, np.concatenate(blocks)))
                self._save(keys[places], found[-1][1])
        vectors = np.empty((len(keys), found[0][1].shape[1]), np.float16)
        for places, block in found:
            vectors[places] = block
        return vectors[inverse]

    def _tables(self) -> Iterator[Array]:
        """Oldest first, since the query bank, which every search needs, is encoded before anything else."""
        stats = stats_of(self._folder.glob("*.texts"))
        for path in sorted(stats, key=lambda path: stats[path].st_mtime_ns):
            if is_sound(path):
                yield np.load(path)
            else:
                with suppress(OSError):
                    path.unlink()

    def _save(self, keys: Array, vectors: Array) -> None:
        table = np.empty(len(keys), [("key", "<u8"), ("vector", "<f2", vectors.shape[1:])])
        table["key"], table["vector"] = keys, vectors

        def write(path: Path) -> None:
            with path.open("wb") as file:
                np.save(file, table)

        with suppress(OSError):  # On a full or read-only disk, they are encoded again next time.
            write_derived(self._folder, "texts", write)


class TextSides:
    """The text sides of a store's encoders, each loaded once."""

    def __init__(self, store: Store, hardware: Hardware) -> None:
        self.store, self.hardware = store, hardware
        self._sides: dict[tuple[str, str, str], TextVectors] = {}

    def of_feature(self, feature: Feature) -> TextVectors:
        """Unit vectors from the text side of whatever made the feature."""
        if not feature.identity.text_aligned:
            raise ReelseekError(f"Feature '{feature.name}' has no text encoder.")
        return self.of_encoder(feature.name, feature.identity.encoder, feature.identity.weights)

    def of_encoder(self, name: str, encoder: str, weights: str = "") -> TextVectors:
        """Unit vectors from an encoder's text side, which must have the checksum ``weights`` if one is given."""
        key = name, encoder, weights
        return self._sides.get(key) or self._sides.setdefault(key, self._opened(name, Spec.parse(encoder), weights))

    def _opened(self, name: str, spec: Spec, weights: str) -> TextVectors:
        store, hardware = self.store, self.hardware

        def load() -> TextEncoder:
            encoder = AnyLanguage(spec.located(store.root), lambda each: load_text_encoder(each, hardware))
            if weights and weights_checksum_of(encoder) != weights:
                raise ReelseekError(f"The weights of '{spec}' are not those that made the feature '{name}'.")
            return encoder

        is_public = spec.library != "python" and not spec.weights_file
        root = cache_folder() / "text" if is_public else store.text_cache_folder(name)
        folder = root / digest([str(spec), weights, text_precision(hardware)])
        return TextVectors(name, folder, load, english=languages.is_english_only(spec) and not languages.has_twin(spec))
