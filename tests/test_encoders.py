"""Each encoder against its library's own pipeline, from a video file to stored vectors."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from toy import write

from reelseek import Collection, ReelseekError
from reelseek.api.demo import pan
from reelseek.benchmarks.speed.gate import GATE_MEAN, GATE_WORST
from reelseek.benchmarks.speed.plain_loops import library_pipeline, plain_loop
from reelseek.core.arrays import unit
from reelseek.core.hardware import Hardware
from reelseek.extract.encoders import pretrained
from reelseek.extract.encoders.loading import load_encoder
from reelseek.extract.encoders.spec import Spec, parse_feature
from reelseek.extract.media.reading import open_source
from reelseek.extract.sampling import Framing, Sampling, choose


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    """Photographs that the int8 calibration has not seen, and a title card, where low precision does worst."""
    frames = [frame for file in ("brick.png", "retina.jpg", "ihc.png") for frame in pan(file, 0.8, (340, 256), 15)]
    ImageDraw.Draw(card := Image.new("RGB", (340, 256))).text((200, 230), "The end", font_size=12)
    frames += [np.asarray(card)] * 12
    return write(tmp_path_factory.mktemp("footage") / "pans.mp4", frames, 15)


def cosines(tmp_path, footage, feature, precisions, rows=4):
    name, spec = parse_feature(feature)
    expected = None
    for precision in precisions:
        videos = Collection(tmp_path / precision, device="cpu", precision=precision)
        videos.extract(footage, features=feature, frames=rows, exact=True)
        stored = videos.store.feature(name)
        if expected is None:
            chosen, _ = choose(
                open_source(footage).timeline, Sampling(frames=rows, exact=True), Framing(**stored.identity.framing)
            )
            expected = plain_loop(library_pipeline(spec), footage, chosen, 4)
        yield np.sum(unit(stored.entry(0).frames) * unit(expected), 1)


@pytest.mark.weights
@pytest.mark.parametrize("feature", ["clip", "siglip2", "resnext", "xclip"])
def test_real_weights_match_their_library(tmp_path, footage, feature, caplog):
    exact, tuned = cosines(tmp_path, footage, feature, ["float32", "auto"])
    assert exact.min() > 0.9995
    assert tuned.mean() >= GATE_MEAN
    assert tuned.min() >= GATE_WORST
    assert "runs in float32" not in caplog.text


BRIGHTEST_INT8_PRODUCT = """
import torch
from reelseek.extract.encoders.kernels import Int8Linear
from reelseek.extract.encoders.quantize import weight_steps

torch.manual_seed(0)
weight = torch.randn(96, 768)
codes = (weight / weight_steps(weight, 16)[:, None]).round()
layer = Int8Linear(codes.to(torch.int8), torch.ones(96), None, "none", torch.float32)
error = layer(torch.full((50, 768), 255, dtype=torch.uint8)) - 255 * codes.sum(1)
print(error.abs().max().item(), codes.abs().amax(1).mean().item())
"""


@pytest.mark.skipif(not Hardware("cpu").int8_sum_bits, reason="needs x86 with AVX2")
def test_int8_without_vnni_uses_over_seven_bits_and_never_overflows():
    environment = {**os.environ, "ONEDNN_MAX_CPU_ISA": "AVX2"}
    printed = subprocess.check_output([sys.executable, "-c", BRIGHTEST_INT8_PRODUCT], env=environment)
    error, usual_largest_code = map(float, printed.split())
    assert error == 0
    assert usual_largest_code > 80


@pytest.mark.parametrize("name", ["r2plus1d", "r3d", "mc3", "s3d", "swin3d"])
@pytest.mark.slow
def test_video_networks_match_torchvision_under_seeded_weights(tmp_path, footage, name, caplog):
    from torchvision.models import get_model

    torch.manual_seed(0)
    model = get_model(Spec.parse(name).model)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm3d):
            layer.running_mean.normal_(0, 0.1)
            layer.running_var.uniform_(0.5, 1.5)
            layer.momentum = 0.9
    # Fresh statistics keep the features from collapsing to one value that any input would match.
    with torch.no_grad():
        model.train().features(torch.randn(2, 3, 16, 64, 64)) if name == "s3d" else None
    torch.save(model.state_dict(), tmp_path / "weights.pth")
    exact, tuned = cosines(tmp_path, footage, f"{name}@{tmp_path / 'weights.pth'}", ["float32", "auto"], rows=1)
    assert exact.min() > 0.9999
    assert tuned.min() >= GATE_MEAN
    assert "runs in float32" not in caplog.text


@pytest.mark.parametrize("kind", ["Timesformer", "VideoMAE"])
def test_transformers_video_models_give_what_their_classifier_sees(tmp_path, kind):
    import transformers

    torch.manual_seed(0)
    sizes = {
        "image_size": 32,
        "patch_size": 16,
        "num_frames": 4,
        "hidden_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 32,
    }
    model = getattr(transformers, f"{kind}ForVideoClassification")(
        getattr(transformers, f"{kind}Config")(**sizes)
    ).eval()
    processor = transformers.VideoMAEImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32})
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    clip = np.random.default_rng(0).integers(0, 255, (4, 32, 32, 3), np.uint8)
    model.classifier = torch.nn.Identity()
    expected = model(**processor([list(clip)], return_tensors="pt")).logits.detach().numpy()
    encoder = load_encoder(Spec("transformers", str(tmp_path)), Hardware("cpu", "float32")).encoder
    assert encoder.encode(clip[None]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.weights
def test_openai_weights_get_quick_gelu_under_either_name():
    picture = next(pan("coffee.png", 1, (224, 224)))[None].copy()
    plain, quick = (
        load_encoder(Spec.parse(f"ViT-B-32{s}/openai"), Hardware("cpu", "float32")).encoder for s in ("", "-quickgelu")
    )
    assert plain.encode(picture) == pytest.approx(quick.encode(picture), abs=1e-5)


def test_weights_that_cannot_be_had_are_an_error(videos, folder, tmp_path, monkeypatch):
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    for feature in ("ViT-B-32/laion2b_s34b_b79k", "timm:resnet10t", "transformers:google/siglip-large-patch16-256"):
        with pytest.raises(ReelseekError, match="Cannot load the weights"):
            videos.extract(folder, features=feature)
    with pytest.raises(ReelseekError, match="No weights 'ViT-B-32'"):
        videos.extract(folder, features="open_clip:ViT-B-32")
    assert videos.info().features == []


def test_a_weights_file_must_match_and_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    for content in ({"weight": torch.ones(2, 2)}, {"weight": Trap()}):
        torch.save(content, tmp_path / "w.pth")
        with pytest.raises(ReelseekError, match="does not hold weights for this model"):
            pretrained.load_weights_file(torch.nn.Linear(2, 2), str(tmp_path / "w.pth"))
    assert not (tmp_path / "ran").exists()


def test_only_encoder_classes_are_called():
    with pytest.raises(ReelseekError, match="is not an encoder"):
        load_encoder(Spec.parse("python:os:getcwd"), Hardware("cpu"))


def test_a_tokenizer_without_its_files_is_an_error(tmp_path):
    import transformers

    from reelseek.extract.encoders.transformers_models import load_tokenizer

    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(ReelseekError, match="Cannot load"):
        load_tokenizer(str(tmp_path))
