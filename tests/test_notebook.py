"""The API as a notebook uses it: arrays in, arrays out."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from toy import COLOURS, COLOURS_FEATURE, Colours, colour_video, flat

from reelseek import Collection, Data, ReelseekError
from reelseek.core.arrays import unit

BLUE = list(COLOURS).index("blue")


def test_len_and_repr(filled, tmp_path):
    assert (len(filled), repr(filled)) == (3, f"<Collection '{filled.path}': 3 videos; features: colours (8)>")
    assert (len(Collection(tmp_path / "none")), "no store yet" in repr(Collection(tmp_path / "none"))) == (0, True)


def test_contents_as_arrays(filled):
    frames, seconds = filled.frames("b.mp4")
    assert filled.ids() == ["a.mp4", "b.mp4", "trips/c.mp4"]
    assert (frames.dtype, frames.argmax(1).tolist(), seconds.tolist()) == (np.float32, [1, 1, BLUE, BLUE], [0, 1, 2, 3])
    assert filled.vectors()[1] == pytest.approx(unit(frames).mean(0), abs=1e-3)


def test_texts_pictures_and_vectors_are_queries(filled):
    text, pixels = filled.encode_text("blue"), flat("blue")
    assert text == pytest.approx(unit(Colours().encode_text(["blue"])), abs=1e-3)
    assert filled.encode_image([pixels, Image.fromarray(flat("red"))]).argmax(1).tolist() == [BLUE, 0]
    for example in (text[0], pixels, Image.fromarray(pixels)):
        hit = filled.search_like(example)[0]
        assert (hit.video_id, hit.start_seconds, hit.end_seconds) == ("b.mp4", 2, 4)


def test_a_data_loader_batches_videos_of_any_length(filled):
    from torch.utils.data import DataLoader

    [batch] = DataLoader(filled.dataset(frames=2), batch_size=3)
    assert (list(batch["video_id"]), batch["frames"].shape) == (filled.ids(), (3, 2, 8))
    assert batch["frames"][1].argmax(1).tolist() == [1, BLUE]
    assert batch["vector"].numpy() == pytest.approx(filled.vectors())


def test_arrays_and_data_frames_go_in(videos):
    videos.import_vectors({"sky": np.eye(8)[[BLUE, BLUE]], "rose": np.eye(8)[0]}, feature=COLOURS_FEATURE)
    captions = pd.DataFrame({"video_id": ["sky", "rose", "rose"], "caption": ["blue", "red", "blue"]})
    assert videos.evaluate(Data(captions=captions), plain=True).text_to_video.r1 == pytest.approx(200 / 3)


def test_hits_show_as_thumbnails_and_names_stay_text(filled, folder):
    filled.extract(colour_video(folder / "<img src=x>.mp4", "cyan"))
    page = filled.search("cyan", k=2)._repr_html_()
    assert (page.count("data:image/jpeg"), page.count("<img"), "&lt;img src=x&gt;.mp4" in page) == (2, 2, True)


def test_wrong_types_are_named(filled):
    for call, named in (
        (lambda: filled.search(5), "not int"),
        (lambda: filled.search("red", k="5"), "not '5'"),
        (lambda: filled.search("red", fodler="trips"), "Did you mean 'folder'"),
        (lambda: filled.search("red", after=2024.5), "not float"),
        (lambda: filled.search("red", exclude=5), "not int"),
        (lambda: filled.search_like(np.ones(3)), r"float64 \(3,\)"),
        (lambda: filled.search_like(None), "NoneType"),
        (lambda: filled.encode_image("photo.jpg"), "not str"),
        (lambda: filled.frames(0), "not by int"),
        (lambda: filled.import_vectors(5, feature="f"), "int"),
        (lambda: filled.extract(5), "int"),
        (lambda: filled.evaluate("captions.csv"), "not str"),
        (lambda: Data(captions=5), "not int"),
        (lambda: Collection(5), "int"),
    ):
        with pytest.raises(ReelseekError, match=named):
            call()
