import pickle
from dataclasses import dataclass, field, fields

import pytest

from bec_ray.cli import build_app
from bec_ray.core.config import Config
from bec_ray.core.errors import InputError, check_integer, check_number, reworded
from bec_ray.core.units import find_species, oscillator_length_um, quantum_nk
from bec_ray.phase.networks.search import Search


@dataclass(frozen=True)
class Trap(Config):
    trap_hz: float = 100.0

    def __post_init__(self):
        check_number("trap_hz", self.trap_hz, above=0)


@dataclass(frozen=True)
class Run(Config):
    atoms: int
    trap: Trap = field(default_factory=Trap)


def test_a_file_saved_on_windows_loads_and_flags_win(tmp_path):
    path = tmp_path / "run.toml"
    path.write_bytes(b"\xef\xbb\xbfatoms = 5\r\n\r\n[trap]\r\ntrap_hz = 20\r\n")
    assert Run.load(path, atoms=None) == Run(5, Trap(20.0))
    assert Run.load(path, atoms=7).atoms == 7
    assert Run.from_dict(Run.load(path).to_dict()) == Run.load(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("atom = 5", "unknown key 'atom'. Did you mean 'atoms'"),
        ("atoms = 5\n[trap]\ntrap_Hz = 1", "Did you mean 'trap.trap_hz'"),
        ("atoms = 'many'", "atoms: input should be a valid integer"),
        ("atoms = 5\n[trap]\ntrap_hz = -1", "trap_hz must be above 0"),
        ("atoms = 1,5", "not valid TOML.*line 1"),
        ("", "atoms is required"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "run.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        Run.load(tmp_path / "run.toml")


@pytest.mark.parametrize("value", [float("nan"), "3", None, True, 2.5, -1])
def test_counts_must_be_whole_numbers(value):
    with pytest.raises(InputError, match="shots must be"):
        check_integer("shots", value)


def test_units_of_the_papers_trap():
    assert oscillator_length_um(100, "Rb87") == pytest.approx(1.0785, abs=1e-4)
    assert quantum_nk(100) == pytest.approx(4.7992, abs=1e-4)
    assert find_species("87Rb") == find_species("rb-87") == find_species("Rb87")
    with pytest.raises(InputError, match="one of Li7"):
        find_species("Xe131")


def configs(kind=Config):
    for each in kind.__subclasses__():
        yield from (each, *configs(each))


def test_every_config_checks_the_ranges_that_it_declares():
    build_app()  # which imports them
    bounded = [
        (kind, name, each.above or each.at_least or 0)
        for kind in configs()
        for name, each in kind._declared().items()
        if each.above is not None or each.at_least is not None
    ]
    assert len(bounded) > 80
    for kind, name, least in bounded:
        required = {each.name: 1 for each in fields(kind) if each.default is each.default_factory}
        with pytest.raises(InputError, match=f"^{name} (must|takes)"):
            kind(**required | {name: least - 1})


def test_a_key_without_help_is_checked_but_is_no_flag():
    assert "batch_size" not in Search.options()
    assert Search.from_dict({"batch_size": [4, 8]}).batch_size == (4, 8)
    with pytest.raises(InputError, match="batch_size must be a whole number"):
        Search.from_dict({"batch_size": [2.5]})


def test_each_interface_words_an_error_its_own_way_and_leaves_the_users_names_alone():
    error = InputError("run--stack/tof_ms.npy has tof_ms = 2 in 'tof_ms'. Give tof_ms, or --stack.")
    own = "run--stack/tof_ms.npy has tof_ms = 2 in 'tof_ms'. "
    assert str(pickle.loads(pickle.dumps(error))) == own + "Give tof_ms, or `stack`."
    flags = {"tof_ms": "--tof-ms", "stack": "--stack"}
    assert reworded(str(error), flags) == own + "Give --tof-ms, or --stack."
    assert reworded("stack must be a stack.", flags) == "--stack must be a stack."
