"""Text towers against their libraries, and queries in other languages."""

import numpy as np
import pytest
from toy import WORDS_FEATURE, Words, word_vector

from reelseek import Collection, ReelseekError, SearchOptions
from reelseek.api.demo import make_clips
from reelseek.core.arrays import unit
from reelseek.core.files import cache_folder
from reelseek.core.hardware import Hardware
from reelseek.extract.encoders import languages
from reelseek.extract.encoders.library_text import LibraryText
from reelseek.extract.encoders.spec import Spec
from reelseek.extract.encoders.text_tower import TextTower, load_text_encoder

TEXTS = ["a dog", "Two men, talking; it's 3/4 time &amp; <b>", "un café à Paris 猫", "word " * 100]
CPU = Hardware("cpu")


def zero_some_bytes(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(min(4096, path.stat().st_size // 4)))


@pytest.mark.weights
@pytest.mark.parametrize("name", ["clip", "siglip2"])
def test_towers_match_their_library_in_any_batch_and_letter_case(name):
    tower, library = load_text_encoder(Spec.parse(name), CPU), LibraryText(Spec.parse(name), Hardware("cpu", "float32"))
    assert isinstance(tower, TextTower)
    together = unit(tower.encode_text([*TEXTS, *(f"a {number}" for number in range(9))]))[:4]
    assert np.sum(together * unit(library.encode_text(TEXTS)), 1).min() > 0.998
    assert np.concatenate([unit(tower.encode_text([text])) for text in TEXTS]) == pytest.approx(together, abs=1e-5)
    for encoder in (tower, library):
        capitals, lower = encoder.encode_text(["A Camel", "a camel"])
        assert capitals == pytest.approx(lower, abs=1e-5)


@pytest.mark.weights
def test_a_damaged_tower_is_exported_again():
    expected = load_text_encoder(Spec.parse("clip"), CPU).encode_text(TEXTS)
    smallest = min(cache_folder().glob("towers/*.text-*/tower.data"), key=lambda path: path.stat().st_size)
    zero_some_bytes(smallest)
    assert (load_text_encoder(Spec.parse("clip"), CPU).encode_text(TEXTS) == expected).all()


@pytest.mark.weights
def test_a_clip_store_answers_in_other_languages_and_says_when_a_query_is_cut(videos, tmp_path):
    make_clips(tmp_path / "clips")
    videos.extract(tmp_path / "clips", features="clip")
    cat, rocket = (videos.search(text, k=1)[0].video_id for text in ("a cat", "a rocket"))
    foreign = [
        "eine Katze schaut in die Kamera",
        "一只猫",
        "кошка",
        "un cohete en la plataforma de lanzamiento",
        "火箭",
    ]
    assert [hit.video_id for hit in videos.search(foreign, k=1)] == [cat, cat, cat, rocket, rocket]
    tokenizer = load_text_encoder(Spec.parse("clip"), CPU).tokenizer
    english = ["aardvark", "pizza", "Lionel Messi", "lamborghini aventador", "PyTorch tutorial", "the sign says 猫"]
    assert not [text for text in english if languages.is_foreign(text, tokenizer)]
    assert videos.search("a cat").notes == []
    assert "only about the first 63%" in videos.search("the cat " * 60).notes[0]


def test_an_encoder_that_cannot_read_a_query_has_no_say(videos, put, monkeypatch):
    monkeypatch.setattr(languages, "is_english_only", lambda spec: spec.model.endswith("EnglishWords"))
    english = {"cat": word_vector("cat"), "dog": word_vector("猫")}
    put("english=python:test_text_sides:EnglishWords", english)
    with pytest.raises(ReelseekError, match=r"'english' reads English only.*--features siglip2"):
        videos.search("猫")
    put(WORDS_FEATURE, {"cat": word_vector("猫") + word_vector("cat"), "dog": word_vector("dog")})
    assert videos.search("猫")[0].video_id == "cat"
    scorer = videos.searcher.text_pipeline(SearchOptions()).corpus
    assert list(scorer.directions(scorer.encode(["猫"])[0])) == ["words"]


class EnglishWords(Words):
    pass


@pytest.mark.parametrize("damage", [zero_some_bytes, lambda path: path.write_bytes(path.read_bytes()[:100])])
def test_a_damaged_text_cache_is_encoded_again(filled, damage):
    expected = filled.search("red")
    cached = list(filled.path.rglob("*.texts"))
    assert cached
    for path in cached:
        damage(path)
    assert Collection(filled.path, device="cpu").search("red") == expected
