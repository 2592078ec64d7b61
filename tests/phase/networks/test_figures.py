"""The phase paper's figures show what they say."""

import numpy as np
import pyarrow as pa
import pytest

from bec_ray.evaluation.illustration import colouring_stages, truth_and_answer
from bec_ray.plots.networks import plot_beside_truth, plot_colouring, plot_scores
from bec_ray.scenes.thermal import PIXEL_X0


def marks(axes, marker):
    (line,) = (line for line in axes.lines if line.get_marker() == marker)
    return line.get_xydata() @ [1, 1j]


def test_fig_1_marks_the_true_vortices_and_gives_the_answer_their_overall_sign(cases):
    scene = cases[0]
    left, right = plot_beside_truth(*truth_and_answer(scene, None), "").axes
    x, y, charge = (scene.scored(scene.vortices)[name].to_numpy() for name in ("x", "y", "charge"))
    for marker, sign in (("+", 1), ("_", -1)):
        true = (x + 1j * y - 127.5 * (1 + 1j))[charge == sign] * PIXEL_X0
        assert marks(left, marker) == pytest.approx(true)
        assert np.mean(abs(marks(right, marker)[:, None] - true).min(axis=1) < PIXEL_X0) > 0.9


def test_fig_4_shows_signs_that_are_mostly_the_true_ones(cases):
    figure = plot_colouring(*colouring_stages(cases[0], None), "")
    shown = {
        axes.get_title()[4:]: axes.images[0].get_array() for axes in figure.axes if axes.images
    }
    watershed, products = (
        np.mean(shown[f"Signs by {route}"] == shown["True signs"])
        for route in ("watershed", "products")
    )
    assert 0.6 < watershed < products < 1


def test_figs_2_and_5_draw_each_score_of_each_method_in_its_own_panel():
    names = ("gradient_error", "recall", "precision", "colouring", "gradient_square")
    values = np.random.default_rng(0).random((2, 5, 3))
    common = {"energy": [13, 20, 32], "images": [4, 4, 4]}
    tables = [pa.table(common | dict(zip(names, rows, strict=True))) for rows in values]
    panels = plot_scores(dict(zip(("wave", "networks"), tables, strict=True)), "").axes
    for axes, title, scores in zip(
        panels, ("error", "Recall", "Precision", "Colouring"), values.swapaxes(0, 1), strict=False
    ):
        drawn = {line.get_label(): line.get_xydata().T.tolist() for line in axes.lines}
        assert title in axes.get_title()
        for method, row in zip(("wave", "networks"), scores, strict=True):
            assert drawn[f"{method}: 12 images"] == [common["energy"], row.tolist()]
