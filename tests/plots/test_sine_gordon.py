import numpy as np
import pytest

from bec_ray.cli import build_app
from bec_ray.core.errors import InputError
from bec_ray.plots import sine_gordon, style


def test_the_command_draws_four_figures_that_say_they_are_simulated(tmp_path, monkeypatch):
    drawn = {}
    save = style.save_figure

    def keep(figure, path, **options):
        drawn[path.name] = figure
        save(figure, path, **options)

    monkeypatch.setattr(style, "save_figure", keep)
    command = ["figures", "sine-gordon", "--shots", "200", "--out", str(tmp_path)]
    build_app()(command, standalone_mode=False)
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(sine_gordon.FIGURES)
    assert all("Simulated" in figure.get_suptitle() for figure in drawn.values())
    lines = drawn["sine-gordon-fig5.png"].axes[0].lines
    exact, sampled = lines[0].get_xydata().T, lines[1].get_xydata().T
    np.testing.assert_allclose(sampled[1], np.interp(sampled[0], *exact), atol=0.1)
    with pytest.raises(InputError, match="--overwrite"):
        build_app()(command, standalone_mode=False)
