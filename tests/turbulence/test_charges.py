from dataclasses import astuple

import numpy as np
import pyarrow as pa
import pytest

import bec_ray
from bec_ray import InputError, turbulence
from bec_ray.turbulence.outline import Outline, find_outline


def table(places, charges=None):
    z = np.asarray(places, complex)
    return {"x": z.real, "y": z.imag} | ({} if charges is None else {"charge": charges})


def gas(random, count, radius=0.85):
    places = radius * np.sqrt(random.random(count)) * np.exp(2j * np.pi * random.random(count))
    return places, random.choice([-1, 1], count)


def by_the_rules(z, q):
    """The published rules, one pair at a time."""
    apart, left = abs(z[:, None] - z) + np.diag(np.full(len(z), np.inf)), set(range(len(z)))

    def nearest(i):
        return min(left, key=lambda j: apart[i, j])

    while dipole := next(
        ({i, j} for i in left if nearest(j := nearest(i)) == i and q[i] != q[j]), None
    ):
        left -= dipole
    reach = {i: min((apart[i, j] for j in left if q[j] != q[i]), default=np.inf) for i in left}
    bound = {i for i in left for j in left if apart[i, j] < min(reach[i], reach[j])}
    return ["cluster" if i in bound else "free" if i in left else "dipole" for i in range(len(z))]


def test_a_dipole_that_is_set_aside_lets_a_cluster_and_another_dipole_form():
    places = [0, 2, 1 + 0.1j, 1 - 0.1j, 20, 23, 21.5 + 0.1j, 21.5 - 0.1j, 50]
    found = turbulence.classify(table(places, [1, 1, 1, -1, 1, -1, 1, -1, -1])).to_pydict()
    assert found["kind"] == ["cluster"] * 2 + ["dipole"] * 6 + ["free"]
    assert found["group"] == [0, 0, 1, 1, 2, 2, 3, 3, -1]


def test_the_kinds_follow_the_published_rules():
    random = np.random.default_rng(0)
    for count in [0, 1, 2, 3, *[25] * 20]:
        z, q = gas(random, count)
        assert turbulence.classify(table(z, q))["kind"].to_pylist() == by_the_rules(z, q)


def test_a_kind_that_depends_on_an_unknown_charge_is_unknown():
    shot = table([0, 1, 30, 31], [1, -1, 1, 0])
    assert turbulence.classify(shot)["kind"].to_pylist() == ["dipole"] * 2 + ["unknown"] * 2
    assert astuple(turbulence.clustering(shot).clustered) == (0, 0, 0.5)
    assert astuple(turbulence.sign_correlation(shot))[1:] == (-1, 0)


@pytest.mark.parametrize("hidden", [0.2, 0.5])
def test_unknown_charges_widen_every_interval_around_the_true_one(hidden):
    random, wall = np.random.default_rng(1), turbulence.disk(1)
    places = [gas(random, 24)[0] for _ in range(8)]
    known = [table(z, np.sign(z.real)) for z in places]  # two clusters
    partly = [table(z, np.sign(z.real) * (random.random(24) > hidden)) for z in places]
    for measure in (
        lambda shots: turbulence.clustering(shots).clustered,
        turbulence.sign_correlation,
        lambda shots: turbulence.dipole_moment(shots, wall),
        lambda shots: turbulence.vortex_energy(shots, wall),
    ):
        true, found = measure(known), measure(partly)
        assert found.low < true.value <= found.high and found.low <= found.value <= found.high
        assert found.high - found.low > 2 * (true.high - true.low)
        assert np.isnan(astuple(measure([table(z) for z in places]))).all()


def test_the_interval_of_random_signs_covers_zero_four_times_in_five():
    random = np.random.default_rng(2)
    runs = [[table(*gas(random, 12)) for _ in range(6)] for _ in range(150)]
    covered = [each.low < 0 < each.high for each in map(turbulence.sign_correlation, runs)]
    assert np.mean(covered) == pytest.approx(0.8, abs=0.08)


def test_the_energy_and_the_moment_in_a_disk_are_the_closed_forms():
    z, q = gas(np.random.default_rng(3), 15, 0.9)
    pairs = np.log(abs(1 - z[:, None] * z.conj()) / (abs(z[:, None] - z) + np.eye(15)))
    shot, wall = table(7 * z + 3 - 2j, q), turbulence.disk(7, (3, -2))
    assert turbulence.vortex_energy(shot, wall).value == pytest.approx(q @ pairs @ q / 15, abs=2e-3)
    assert turbulence.dipole_moment(shot, wall).value == pytest.approx(abs(q @ z) / 15, rel=1e-3)


def test_the_energy_in_a_square_is_that_of_its_conformal_radius():
    square = [(-1, -1), (-1, 1), (1, 1), (1, -1)]
    exact = np.log(1.078705 / np.sqrt(4 / np.pi))  # 8√π/Γ(1/4)², over R
    assert turbulence.vortex_energy(table([0], [1]), square).value == pytest.approx(exact, abs=1e-3)


def test_the_energy_in_a_ring_is_its_series_with_no_current_around_the_hole():
    inner, r, n = 0.4, 0.62, np.arange(1, 200)
    turn = np.exp(2j * np.pi * np.arange(400) / 400)
    modes = (r ** (2 * n) + (inner / r) ** (2 * n) - 2 * inner ** (2 * n)) / (1 - inner ** (2 * n))
    exact = -(modes / n).sum() - np.log(1 - inner**2) / 2
    found = turbulence.vortex_energy(table([r], [1]), [inner * turn, turn])
    assert found.value == pytest.approx(exact, abs=2e-3)


@pytest.mark.parametrize("side", [100, 900])
def test_a_noisy_rings_outline_is_found_in_any_frame(side):
    z = np.arange(side) + 1j * np.arange(side)[:, None] - (48 + 55j)
    image = 5 + ((abs(z) < 35) & (abs(z) > 14)) + np.random.default_rng(4).normal(0, 0.1, z.shape)
    image[40:43, 20:23] = np.nan
    outline = find_outline(image)
    assert len(outline.curves) == 2 and abs(outline.centre - 48 - 55j) < 0.3
    assert outline.radius == pytest.approx(np.sqrt(35**2 - 14**2), rel=0.04)


def test_a_field_its_result_and_a_table_agree():
    z = np.arange(90) + 1j * np.arange(90)[:, None] - 45 - 45j
    places, charges = (
        np.array([-15.3 + 4.2j, -12.1 - 9.4j, 14.6 + 2.2j, 20.2 - 8.3j]),
        [1, 1, -1, -1],
    )
    psi = (1 - np.tanh(abs(z) - 38)) + 0j
    for place, charge in zip(places, charges, strict=True):
        psi *= np.tanh(abs(z - place) / 2) * np.exp(1j * charge * np.angle(z - place))
    result = bec_ray.reconstruct(psi, pixel_um=0.5, tof_ms=0)
    exact = turbulence.vortex_energy(table(places, charges), turbulence.disk(38)).value
    for shots in (psi, result, [result, result]):
        assert turbulence.vortex_energy(shots).value == pytest.approx(exact, abs=0.03)
        assert turbulence.clustering(shots).clustered.value == 1
    columns = result.vortices.append_column("shot", pa.array("abab"))
    assert turbulence.vortex_number(columns).value == 2


def test_a_lattice_has_its_spacing_and_angle_and_a_gas_no_order():
    random, (m, n) = np.random.default_rng(5), np.mgrid[-9:10, -9:10].reshape(2, -1)
    z = m + n * np.exp(1j * np.pi / 3)
    z = 3 * z[abs(z) < 5]

    def shots(angles):
        moved = (z * np.exp(1j * a) + random.normal(0, 0.1, (len(z), 2)) @ [1, 1j] for a in angles)
        return turbulence.lattice(map(table, moved))

    found = shots(np.radians([29, 30, 31, 30.5, 28.5]))  # across the seam at ±30°
    assert found.spacing.value == pytest.approx(3, rel=0.005) and found.order.low > 0.93
    assert found.orientation_deg.value % 60 == pytest.approx(29.8, abs=0.2)
    assert 0.5 < found.orientation_deg.high - found.orientation_deg.low < 2
    turned = shots(np.radians(np.arange(0, 60, 7))).orientation_deg
    assert turned.high - turned.low == pytest.approx(60)
    assert turbulence.lattice([table(gas(random, 90)[0]) for _ in range(5)]).order.high < 0.15
    assert np.isnan(turbulence.lattice(table([0, 1])).order.value)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: turbulence.clustering(np.ones((9, 9))), "reconstruct first"),
        (lambda: turbulence.clustering([]), "no shots"),
        (lambda: turbulence.clustering({"x": [1]}), "x and y"),
        (lambda: turbulence.clustering({"x": [1], "y": [1, 2]}), "one length"),
        (lambda: turbulence.clustering({"x": ["a"], "y": [1]}), "must hold numbers"),
        (lambda: turbulence.clustering(table([0], [2])), "double vortex"),
        (lambda: turbulence.clustering("absent"), "does not exist"),
        (lambda: turbulence.classify([table([0])] * 2), "one shot"),
        (lambda: turbulence.vortex_energy(table([0], [1])), "outline"),
        (lambda: turbulence.clustering(__file__), "not a reconstruction"),
        (lambda: turbulence.disk(1, "a"), "centre must be"),
        (lambda: Outline.of(5), "polygon"),
        (lambda: Outline.of([(0, 0), (1, 1)]), "polygon"),
    ],
)
def test_a_mistake_is_named(call, words):
    with pytest.raises(InputError, match=words):
        call()
