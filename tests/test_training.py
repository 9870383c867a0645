import json

import numpy as np
import pytest
import torch
from toy import word_vector

from reelseek import Collection, Data, ReelseekError, SearchOptions, TrainOptions
from reelseek.evaluate.retrieval import caption_scores
from reelseek.extract.encoders.spec import PRESETS
from reelseek.fusion import objectives
from reelseek.fusion.heads.attention_mix import AttentionMix
from reelseek.fusion.heads.head import HeadConfig, HeadNetwork
from reelseek.fusion.heads.inputs import FrameAttention, InputShape
from reelseek.fusion.losses import hardest_negative
from reelseek.store.segments import whole
from reelseek.train import loop
from reelseek.train.options import RETRIEVAL_HEADS

QUICK = {"epochs": 8, "batch_size": 16, "learning_rate": 3e-3}


def train(videos, captions, head="laff", name="m", **options):
    return videos.train(Data(captions=captions), head=head, name=name, options=TrainOptions(**{**QUICK, **options}))


def r1(videos, captions, **options):
    return videos.evaluate(Data(captions=captions), **options).text_to_video.r1


def test_laff_follows_the_papers_equations():
    torch.manual_seed(0)
    shapes = [InputShape("clip", "vector", 4, tiled=True), InputShape("other", "vector", 6)]
    side = HeadNetwork(HeadConfig("laff", shapes, shapes, spaces=3, width=4)).eval().video
    clip, other, tile = torch.randn(5, 4), torch.randn(5, 6), side.transforms[0]
    tile.scale.data.normal_()
    tiled = clip.repeat(1, 3) / (1 + 1e-5) ** 0.5 * tile.scale.flatten()
    parts = torch.stack([tiled, side.transforms[1][0](other).tanh()], 1)
    for head in range(3):
        z = parts[..., 4 * head : 4 * head + 4]
        fused = ((z @ side.score[head]).softmax(1)[..., None] * z).sum(1)
        assert torch.allclose(side([clip, other])[:, head], fused / fused.norm(dim=1, keepdim=True), atol=1e-5)


def test_the_written_out_gradient_is_right():
    inputs = [torch.randn(*shape, dtype=torch.float64, requires_grad=True) for shape in [(2, 4), *[(3, 2, 4)] * 3]]
    assert torch.autograd.gradcheck(lambda *tensors: AttentionMix.apply(*tensors)[0], inputs)


def test_frame_attention_ignores_padding():
    block, frames = FrameAttention(4), torch.randn(1, 5, 4)
    real = torch.arange(5)[None] < 3
    assert torch.allclose(block((frames, real)), block((frames[:, :3], real[:, :3])), atol=1e-6)


def test_another_caption_of_the_same_video_is_no_negative():
    vectors = torch.tensor([[1.0, 0], [1, 0], [0.9, 0.19**0.5]])[:, None]
    assert float(hardest_negative(vectors, vectors, torch.tensor([0, 0, 1]))) == pytest.approx(3 * (0.2 + 0.9 - 1))


def test_the_papers_schedule():
    history = [loop.Epoch(n, 0, score, 0) for n, score in enumerate([0.9, 0.3, 0.4, 0.4, 0.39, 0.38])]
    factors = [objectives.PaperRecipe.rate_factor(None, history[:n], 0) for n in (1, 5, 6)]
    assert factors == pytest.approx([1, 0.99**4, 0.99**5 / 2])


def test_batches_hold_every_caption_once():
    video_of = np.repeat(np.arange(30), np.arange(30) % 7 + 5)
    batches = objectives.grouped_batches(video_of, 8, 5, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == list(range(len(video_of)))


@pytest.mark.parametrize("head", RETRIEVAL_HEADS)
def test_every_head_learns_what_the_untrained_scorer_cannot_see(videos, captioned, head):
    train(videos, captioned, head, epochs=10)
    assert r1(videos, captioned) < 30
    assert r1(videos, captioned, model="m") > 60


@pytest.mark.parametrize("head", ["laff", "laff-ml"])
def test_the_papers_recipe_learns(videos, captioned, head):
    train(videos, captioned, head, recipe="paper", epochs=6)
    assert r1(videos, captioned, model="m") > 70


@pytest.mark.slow
def test_word_vectors_and_gru(videos, captioned, tmp_path):
    words = [f"{kind}{n}" for kind in ("thing", "action") for n in range(6)]
    (tmp_path / "w.txt").write_text("12 8\n" + "\n".join(f"{w} {' '.join(map(str, word_vector(w, 8)))}" for w in words))
    train(videos, captioned, text=["words", f"w2v:{tmp_path / 'w.txt'}", "gru"])
    (tmp_path / "w.txt").unlink()
    assert r1(videos, captioned, model="m") > 60
    assert len(videos.search("unheard-of 言葉", model="m")) == 10


@pytest.mark.weights
def test_bert_is_the_pooler_output_and_is_kept(videos, captioned):
    import transformers

    from reelseek.fusion.bert import bert_text
    from reelseek.fusion.text_inputs import BERT

    inputs = transformers.AutoTokenizer.from_pretrained(BERT)("a dog", return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(BERT)(**inputs).pooler_output[0].detach().numpy()
    assert bert_text(BERT, videos.searcher.text_sides).encode(["a much longer sentence", "a dog"], keep=True)[
        1
    ] == pytest.approx(expected, abs=2e-3)
    again = bert_text(BERT, videos.searcher.text_sides)
    again._load = None
    assert again.encode(["a dog"], keep=True)[0] == pytest.approx(expected, abs=2e-3)


def test_training_never_hands_back_a_worse_model(videos, captioned, monkeypatch):
    forward = objectives.DefaultRecipe.forward
    monkeypatch.setattr(objectives.DefaultRecipe, "forward", lambda self, batch: -forward(self, batch))
    monkeypatch.setattr(objectives, "BLENDS", (0.99,))
    report = train(videos, captioned, learning_rate=0.1)
    assert (report.best_epoch, report.validation) == (0, report.validation_at_start)
    assert videos.searcher.scorer(SearchOptions(model="m")).tuning.blend == 0


def test_a_model_serves_search_with_the_scores_of_evaluate(videos, captioned):
    train(videos, captioned, "laff-ml", epochs=2)
    scorer, query = videos.searcher.scorer(SearchOptions(model="m")), "a thing1 action2"
    keys = scorer.keys()
    expected = dict(zip(scorer.features["words"].ids(), caption_scores(scorer, [query], keys)[0], strict=True))
    assert {hit.video_id: hit.score for hit in videos.search(query, k=120, model="m")} == pytest.approx(
        expected, abs=1e-5
    )
    assert np.allclose(
        np.concatenate([scorer.embed(whole(keys[n : n + 1])) for n in range(9)]),
        scorer.embed(whole(keys))[:9],
        atol=1e-5,
    )


def test_an_interrupted_run_resumes_to_the_same_weights(videos, captioned, monkeypatch):
    from safetensors.torch import load_file

    train(videos, captioned, name="whole", epochs=3)
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_SECONDS", 0)
    passes, real = [], loop._pass

    def interrupted(*arguments):
        passes.append(1)
        if len(passes) == 2:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(loop, "_pass", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(videos, captioned, name="broken", epochs=3)
    train(videos, captioned, name="broken", epochs=3)
    whole_run, broken = (
        load_file(next(videos.path.glob(f"models/{name}/*.safetensors"))) for name in ("whole", "broken")
    )
    assert len(passes) == 4
    assert all(torch.equal(whole_run[name], broken[name]) for name in whole_run)
    assert (videos.path / "models/broken/curves.csv").read_text().count("\n") == 5


def test_a_model_is_not_overwritten_by_accident(videos, captioned):
    assert train(videos, captioned, epochs=1) == train(videos, captioned, epochs=1)
    with pytest.raises(ReelseekError, match="already named 'm'"):
        train(videos, captioned, epochs=2)


def test_without_splits_evaluation_leaves_out_what_training_saw(videos, captioned):
    captioned.write_text("\n".join(line.rpartition(",")[0] for line in captioned.read_text().splitlines()))
    train(videos, captioned, epochs=1)
    report = videos.evaluate(Data(captions=captioned), model="m")
    assert (report.videos, report.seen_in_training) == (12, 0)


def test_explanation_selection_and_curve(videos, captioned, tmp_path):
    train(videos, captioned, epochs=2)
    data = Data(captions=captioned)
    found = videos.explain(data, model="m")
    found.save(tmp_path / "out")
    assert (found.video.weights.shape, found.text.features) == ((24, 2), ["words", "bow"])
    assert found.video.table().sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-5)
    assert (tmp_path / "out/queries.csv").read_text("utf-8-sig").startswith("query,words,bow")
    videos.keep_top_features(data, model="m", count=1, name="top")
    assert videos.explain(data, model="top").video.mean == {next(iter(found.video.mean)): 1}
    points = videos.feature_curve(data, model="m", folder=tmp_path / "out")
    assert points[1].map > points[0].map
    assert videos.info().models == ["m", "top"]


@pytest.mark.slow
def test_clip_ft_under_torchrun_becomes_an_encoder(videos, tmp_path, torchrun):
    import open_clip
    from safetensors.torch import save_file
    from toy import COLOURS, colour_video

    tower = {"layers": 1, "width": 64}
    config = {
        "embed_dim": 16,
        "vision_cfg": {**tower, "image_size": 16, "patch_size": 8},
        "text_cfg": {**tower, "heads": 1, "context_length": 8},
    }
    (tiny := tmp_path / "tiny").mkdir()
    (tiny / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    torch.manual_seed(0)
    save_file(open_clip.CLIP(**config).state_dict(), tiny / "open_clip_model.safetensors")
    rows = ["video_id,caption,split"]
    for split in ("train", "val"):
        for colour in COLOURS:
            colour_video(tmp_path / "in" / f"{split}-{colour}.mp4", (colour, 1))
            rows += [f"{split}-{colour},{colour},{split}"] * (100 if split == "train" else 1)
    (tmp_path / "c.csv").write_text("\n".join(rows))
    videos.extract(tmp_path / "in", features=f"tiny=open_clip:local-dir:{tiny}")
    options = ["--head=clip-ft", "--name=ft", "--learning-rate=1e-3", "--batch-size=8", "--epochs=6"]
    report = torchrun("train", "--captions", tmp_path / "c.csv", *options)
    assert report["validation"] > report["validation_at_start"]
    videos.extract(tmp_path / "in", features="ft")
    before, after = (r1(videos, tmp_path / "c.csv", split="val", plain=True, features=name) for name in ("tiny", "ft"))
    assert before < 50 < after


def test_a_text_encoder_serves_without_its_video_feature(videos, captioned, monkeypatch):
    monkeypatch.setitem(PRESETS, "clip", "python:toy:Words")
    options = TrainOptions(features=["motion"], text=["clip"], batch_size=16, learning_rate=3e-3)
    videos.train(Data(captions=captioned), head="laff", name="m", options=options)
    hits = Collection(videos.path).search("a thing0 action2", model="m")
    assert {int(hit.video_id[1:]) // 4 % 6 for hit in hits} == {2}


def test_a_gain_that_chance_could_explain_is_not_kept(videos, captioned, monkeypatch):
    assert [objectives.is_clear_gain(np.array(gains)) for gains in ([9, 0, 0, 0], [1, 2, 1, 1])] == [False, True]
    monkeypatch.setattr(objectives, "is_clear_gain", lambda gains: False)
    report = train(videos, captioned, "je", epochs=2)
    assert (report.best_epoch, report.validation) == (0, report.validation_at_start)
    assert r1(videos, captioned, model="m") < 35
