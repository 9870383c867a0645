"""Compiled vision towers: their int8 layers, their cache, and the probe that they must pass."""

import json
import os
import time

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from reelseek import ReelseekError
from reelseek.core.arrays import lowest_cosine
from reelseek.core.derived import write_derived
from reelseek.core.hardware import Hardware
from reelseek.extract.encoders import compiled, tower
from reelseek.extract.encoders.int8_layers import TokenStepLinear
from reelseek.extract.encoders.loading import load_encoder
from reelseek.extract.encoders.spec import Spec
from reelseek.extract.encoders.tower_cache import find_tower, towers_folder
from reelseek.extract.encoders.tower_encoders import TowerEncoder
from reelseek.extract.photographs import sample_pictures

CPU = Hardware("cpu")
needs_int8 = pytest.mark.skipif(not CPU.int8_sum_bits, reason="needs x86 with AVX2")


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    """A CLIP of three small blocks with seeded weights, and a cache of its own."""
    import open_clip

    monkeypatch.setenv("REELSEEK_CACHE", str(tmp_path / "cache"))
    config = {
        "embed_dim": 32,
        "vision_cfg": {"image_size": 32, "patch_size": 8, "layers": 3, "width": 64, "head_width": 16},
        "text_cfg": {"width": 8, "heads": 1, "layers": 1},
    }
    torch.manual_seed(0)
    save_file(open_clip.CLIP(**config).state_dict(), tmp_path / "open_clip_model.safetensors")
    (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    return Spec("open_clip", f"local-dir:{tmp_path}")


def vectors_of(spec, hardware=CPU):
    return load_encoder(spec, hardware).encoder.encode(sample_pictures(4, 32, 32))


@pytest.mark.parametrize("damage", ["zeroed", "cut short"])
def test_a_damaged_tower_is_noticed_and_rebuilt(tiny, tmp_path, damage):
    before = vectors_of(tiny)
    [file] = (tmp_path / "cache" / "towers").iterdir()
    sound, middle = file.read_bytes(), file.stat().st_size // 2
    file.write_bytes(sound[:middle] + (bytes(4096) + sound[middle + 4096 :] if damage == "zeroed" else b""))
    assert compiled.cached_vision(tiny, CPU) is None
    assert np.array_equal(vectors_of(tiny), before)
    assert [each.read_bytes() for each in file.parent.iterdir()] == [sound]


@needs_int8
@pytest.mark.parametrize("spared", [(), ("patch", "0.out", "0.fc1", "1.qkv", "1.fc2")])
def test_any_mix_of_int8_layers_gives_the_librarys_vectors(tiny, monkeypatch, spared):
    monkeypatch.setitem(compiled._INT8_APPROVED, str(tiny), spared)
    monkeypatch.setattr(compiled, "_CALIBRATION_PICTURES", 8)
    assert lowest_cosine(vectors_of(tiny), vectors_of(tiny, Hardware("cpu", "float32"))) > 0.999
    layers = compiled.cached_vision(tiny, CPU).encoder._tower.layers
    assert isinstance(layers["0.fc2"], TokenStepLinear)
    assert isinstance(layers["1.fc2"], TokenStepLinear) == (not spared)


@needs_int8
@pytest.mark.parametrize("peak", [0.5, 9, 1700])
def test_idle_neurons_add_no_error(peak):
    weight = torch.full((16, 3072), 50, dtype=torch.int8)
    hidden = torch.zeros(1, 3072)
    hidden[0, 0] = peak
    layer = TokenStepLinear(weight, torch.full([16], 0.02), torch.zeros(16), floor=0.17)
    assert layer(hidden).numpy() == pytest.approx(peak, rel=0.005)


@pytest.mark.parametrize("fault", ["wrong vectors", "a missing operation"])
def test_a_tower_that_fails_on_its_device_is_not_used(tiny, monkeypatch, fault):
    sound = tower.Tower.__init__

    def on_a_faulty_device(self, blueprint, hardware):
        sound(self, blueprint, hardware)
        if hardware.precision != "float32" and fault == "wrong vectors":
            self.layers["0.fc2"] = lambda hidden: torch.arange(64.0)
        elif hardware.precision != "float32":
            raise NotImplementedError("not implemented for this device")

    monkeypatch.setattr(tower.Tower, "__init__", on_a_faulty_device)
    assert not isinstance(load_encoder(tiny, CPU).encoder, TowerEncoder)
    assert lowest_cosine(vectors_of(tiny), vectors_of(tiny, Hardware("cpu", "float32"))) > 0.999


@pytest.mark.skipif(torch.backends.mps.is_available(), reason="needs a machine without Apple's GPU")
def test_mps_is_refused_where_there_is_none(tiny):
    with pytest.raises(ReelseekError, match="no Apple GPU"):
        load_encoder(tiny, Hardware("mps"))


@pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs Apple's GPU")
def test_mps_gives_the_cpus_vectors(tiny):
    assert lowest_cosine(vectors_of(tiny, Hardware("mps")), vectors_of(tiny)) > 0.999


def test_a_tower_goes_once_others_have_been_used_for_a_month_without_it(tmp_path, monkeypatch):
    monkeypatch.setenv("REELSEEK_CACHE", str(tmp_path))
    for kind, days_idle in {"current": 100, "its-partner": 101, "superseded": 140}.items():
        path = write_derived(towers_folder(), kind, lambda aside: aside.write_text("weights"))
        os.utime(path, (0, time.time() - days_idle * 86400))
    for kind in ("current", "its-partner"):
        assert find_tower(kind).stat().st_mtime > time.time() - 60
    assert find_tower("superseded") is None
