"""A constructed set of procedures is what its lists say, and its splits share nothing."""

import numpy as np
from scipy.io import savemat

from reelseek.benchmarks.sets.recombined import salads_set
from reelseek.verify.procedures import read_procedures, task_of


def test_recombined_videos_follow_their_procedures(tmp_path):
    folder = tmp_path / "source/features/50Salads/SpatialCNN_mid/Split_1"
    folder.mkdir(parents=True)
    labels = np.repeat(np.arange(12), 16)[:, None]
    for person in (1, 2, 3, 6, 14, 19, 22):
        for take in (1, 2):
            features = np.hstack([labels, np.full_like(labels, 10 * person + take)])
            savemat(folder / f"rgb-{person:02}-{take}.avi.mat", {"Y": labels, "A": features})

    salads_set(tmp_path / "source", tmp_path / "set")

    data, arrays = read_procedures(tmp_path / "set"), dict(np.load(tmp_path / "set/features.npz"))
    performers, tasks = [], []
    for videos in data.videos.values():
        for video in videos:
            assert [f"step{step:02.0f}" for step in arrays[video.video][::2, 0]] == data.steps[video.label]
        performers += {arrays[video.video][0, 1] for video in videos}
        tasks += {task_of(video.label) for video in videos}
    assert (len(performers), len(set(performers)), len(tasks), len(set(tasks))) == (14, 14, 29, 29)
    assert np.mean([pair.same for pair in data.pairs["test"]]) == 0.5
    for first, second in data.pairs["test"]:
        assert arrays[first.video][0, 1] != arrays[second.video][0, 1]
        assert (data.steps[first.label] == data.steps[second.label]) == (first.label == second.label)
