import numpy as np
import pytest

from bec_ray import InputError, turbulence


def frame(vortices, relative=False):
    z, q = np.array(list(vortices), complex), list(vortices.values())
    note = ["within this shot" if relative else "no"] * len(q)
    return {"x": z.real, "y": z.imag, "charge": q, "charge_relative": note}


def events(found):
    return [(e["frame"], e["kind"], e["x"], e["partner"] is None) for e in found.events.to_pylist()]


def test_a_field_in_which_a_pair_meets_shows_one_annihilation_and_its_reverse_a_birth():
    z = (np.arange(40) + 1j * np.arange(40)[:, None] - 19.3 - 20.4j) / 4
    times = np.arange(-3, 1, 0.45)  # the zeros are at x = ±√−t
    waves = [z.real**2 + t + 2j * z.imag for t in times]
    fields = [wave / np.sqrt(1 + abs(wave) ** 2) for wave in waves]
    found = turbulence.tracks(fields, times)
    assert events(found) == [(7, "annihilation", pytest.approx(19.3, abs=0.05), False)]
    for track in (0, 1):
        points = found.points.filter(found.points["track"].to_numpy() == track)
        assert abs(points["x"].to_numpy() - 19.3) == pytest.approx(4 * (-times[:7]) ** 0.5, abs=0.1)
    assert [event[:2] for event in events(turbulence.tracks(fields[::-1]))] == [(2, "birth")]


def test_charges_keep_passing_vortices_apart_even_if_a_frame_is_reversed():
    frames = [frame({0: 1, 1: -1, 9: 1, 14: 1}), frame({0.7: -1, 0.3: 1, 9.2: -1, 14: -1}, True)]
    points = turbulence.tracks(frames, max_step=2).points.to_pydict()
    assert points["track"] == [0, 1, 2, 3] * 2 and points["charge"] == [1, -1, 1, 1] * 2


def test_a_gap_bridges_a_miss_and_an_undetermined_frame_is_passed_over():
    frames = [frame({0: 1, 9: 0}), frame({0.2: 0}), None, frame({0.4: 1, 9.1: -1})]
    assert events(turbulence.tracks(frames, max_step=1)) == [
        (1, "exit", 9, True),
        (3, "entry", 9.1, True),
    ]
    bridged = turbulence.tracks(frames, max_step=1, gap=1)
    assert not events(bridged) and bridged.points["track"].to_pylist() == [0, 1, 0, 0, 1]


def test_like_charges_that_vanish_together_are_no_pair():
    found = turbulence.tracks([frame({0: 1, 1: 1}), frame({})])
    assert found.events["kind"].to_pylist() == ["exit", "exit"]
    with pytest.raises(InputError, match="times must rise"):
        turbulence.tracks([frame({}), frame({})], [2, 1])
