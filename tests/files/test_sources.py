from unittest import mock

import numpy as np

from bec_ray import Lab
from bec_ray.files import sources


def test_a_watched_file_is_read_once_and_again_when_it_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "QUIET_S", 0)
    monkeypatch.setattr(sources, "POLL_S", 0)
    monkeypatch.setattr(sources, "read_shot", read := mock.Mock(wraps=sources.read_shot))
    watch = sources.watch_sources([tmp_path], Lab())
    for count in (1, 2):
        np.save(tmp_path / "a.npy", image := np.eye(2 + count))
        (source,) = next(watch)
        assert (sources.read_source(source, Lab()).image == image).all()
        assert next(watch) == [] and read.call_count == count
