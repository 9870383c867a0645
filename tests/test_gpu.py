"""The GPU paths against the CPU's. Weights are seeded, so these need no network."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from test_search import QUERIES, pipeline, scenes
from test_verification import filmed, losses_of, procedures  # noqa: F401
from toy import WORDS_FEATURE, write

from reelseek import Collection, Data, TrainOptions
from reelseek.api.demo import pan
from reelseek.benchmarks.speed.gate import GATE_MEAN, GATE_WORST
from reelseek.core.arrays import unit
from reelseek.extract.media import video_file
from reelseek.index.gpu import has_gpu_support

pytestmark = pytest.mark.gpu


@pytest.fixture
def torch_uses_the_gpu():
    """The CPU gives the same results, so they alone would not show a fallback to it."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    yield
    assert torch.cuda.max_memory_allocated() > before


def seeded(name):
    import open_clip
    import timm
    import torchvision

    torch.manual_seed(0)
    library, _, model = name.partition(":")
    return {
        "open_clip": open_clip.create_model,
        "timm": timm.create_model,
        "torchvision": torchvision.models.get_model,
    }[library](model)


@pytest.mark.parametrize(
    "name",
    [
        "open_clip:ViT-B-32-quickgelu",
        "open_clip:RN50",
        "timm:resnext50_32x4d",
        "torchvision:r2plus1d_18",
        "torchvision:s3d",
        "torchvision:swin3d_t",
    ],
)
def test_extraction_passes_the_fidelity_gate(tmp_path, name, caplog, torch_uses_the_gpu):
    torch.save(seeded(name).state_dict(), tmp_path / "weights.pt")
    path = write(tmp_path / "a.mp4", [frame for file in ("brick.png", "retina.jpg") for frame in pan(file, 2)])
    vectors = []
    for device, precision in (("cpu", "float32"), ("cuda", "auto")):
        videos = Collection(tmp_path / device, device=device, precision=precision)
        videos.extract(path, features=f"f={name}@{tmp_path / 'weights.pt'}")
        vectors.append(unit(videos.store.feature("f").entry(0).frames))
    cosines = np.sum(vectors[0] * vectors[1], 1)
    assert (cosines.mean() >= GATE_MEAN, cosines.min() >= GATE_WORST) == (True, True)
    assert "runs in float32" not in caplog.text


@pytest.mark.parametrize(("head", "text"), [("laff-ml", ["words", "bow", "gru"]), ("mmt", ["bow"])])
def test_a_head_trained_on_the_gpu_scores_the_same_on_the_cpu(videos, captioned, head, text, torch_uses_the_gpu):
    on_gpu, data = Collection(videos.path, device="cuda"), Data(captions=captioned)
    report = on_gpu.train(data, head=head, name="m", options=TrainOptions(text=text, batch_size=16, learning_rate=3e-3))
    assert report.validation > report.validation_at_start + 0.1
    there, here = (
        {hit.video_id: hit.score for hit in each.search("thing1 action2", model="m")} for each in (on_gpu, videos)
    )
    assert there == pytest.approx(here, abs=2e-3)


@pytest.mark.parametrize("factory", ["Flat", "IVF16,SQ8"])
def test_search_gives_the_cpus_hits_from_many_threads(videos, put, factory):
    if not has_gpu_support():
        (pytest.fail if os.environ.get("REELSEEK_REQUIRE_GPU") else pytest.skip)("needs FAISS's GPU build")
    put(WORDS_FEATURE, scenes(3000))
    on_gpu = Collection(videos.path, device="cuda")
    on_gpu.index(factory=factory)
    with ThreadPoolExecutor(8) as pool:
        found = [hit.video_id for hits in pool.map(on_gpu.search, QUERIES) for hit in hits]
    assert found == [hit.video_id for hit in videos.search(QUERIES)]
    assert list(pipeline(on_gpu).index.partitions[0].base.codes._on_gpu._copies) == [0]


def test_cat_on_features(videos, procedures, torch_uses_the_gpu):  # noqa: F811
    # The paper's recipe judges by the embedding alone, where the default aligns these videos perfectly untrained.
    options = TrainOptions(recipe="paper", epochs=4, without=["encoder"], learning_rate=1e-3)
    report = Collection(videos.path, device="cuda").train(procedures, head="cat", name="m", options=options)
    losses = losses_of(videos, "m")
    assert losses[-1] < losses[0] - 0.2
    assert videos.evaluate_procedures(procedures, model="m", split="val").auc == pytest.approx(report.validation, abs=2)


def test_cat_end_to_end(videos, filmed, torch_uses_the_gpu):  # noqa: F811
    on_gpu, options = (
        Collection(videos.path, device="cuda"),
        TrainOptions(epochs=2, end_to_end=True, backbone="resnet10t@random", size="32x32"),
    )
    on_gpu.train(Data(procedures=filmed), head="cat", name="m", options=options)
    there, here = (each.verify("red-green-blue1", "green-red-blue1", model="m").distance for each in (on_gpu, videos))
    assert there == pytest.approx(here, rel=0.1)


@pytest.mark.parametrize(("codec", "pix_fmt"), [("libx264", "yuv420p"), ("libx265", "yuv420p10le")])
def test_hardware_decoding_gives_the_cpus_pictures(tmp_path, monkeypatch, codec, pix_fmt):
    monkeypatch.setattr(video_file, "_GPU_FROM_PIXELS", 0)
    frames = list(pan("coffee.png", 8, (640, 360)))
    path = write(
        tmp_path / "a.mp4", frames, codec=codec, pix_fmt=pix_fmt, prepare=lambda s: s.set_display_rotation(90), g="40"
    )
    there, here = (
        [p for _, p in video_file.VideoFile(path, gpu=gpu).pictures(np.arange(3, 96, 11))] for gpu in ("0", None)
    )
    assert there[0].frame.format.name in ("nv12", "p010le")
    for ours, theirs in zip(there, here, strict=True):
        assert np.abs(np.asarray(ours.image(ours.size), int) - theirs.image(theirs.size)).mean() < 2
