import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bec_ray import InputError, read_image, read_shot

VALUES = np.random.default_rng(1).normal(size=(9, 10)).round(4)


def read(text, encoding="utf-8", **options):
    return read_image(io.BytesIO(text.encode(encoding)), **options)


def table(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("seed", range(150))
def test_ordinary_files_give_the_clean_files_values(seed):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    separator = pick(",", ", ", ";", "\t", " ", "   ")
    blank, comma = not separator.strip(" "), pick(False, True)
    values = pick(VALUES, np.rint(VALUES * 900), VALUES * 1e-9)
    rows = [[f"{value:.5g}" for value in row] for row in values]
    expected = np.array(rows, float)
    header = pick(None, [f"px{i}" for i in range(10)], list("abcdefghij"), list(range(10)))
    if index := pick(None, range(9), range(1, 10), [f"{1.0046 * i:.4f}" for i in range(1, 10)]):
        rows = [[label, *row] for label, row in zip(index, rows, strict=True)]
        header = header and [*pick(["row"], [] if blank else [""]), *header]
    if comma:
        quote = '"' * ("," in separator)
        rows = [[quote + str(cell).replace(".", ",") + quote for cell in row] for row in rows]
    end = pick([], [] if blank else [""])
    lines = table([row + end for row in [header] * bool(header) + rows], separator).splitlines()
    lines.insert(pick(0, 3, len(lines)), pick("", separator * 9))
    title = pick([], ["Shot 12, 4 µs; σ+"], ["# 1 2 3", "Exposure: 0.1", ""], ["2027"])
    text = pick("\n", "\r\n", "\r").join(title + lines + pick([], [""], ["", "Temperature: -70"]))
    np.testing.assert_array_equal(read(text, pick("utf-8", "utf-8-sig", "utf-16")), expected, text)


@given(st.integers(2, 12), st.integers(2, 12), st.integers(0, 99))
def test_savetxt_round_trips(rows, columns, seed):
    values, stream = np.random.default_rng(seed).normal(size=(rows, columns)), io.StringIO()
    np.savetxt(stream, values)
    np.testing.assert_array_equal(read(stream.getvalue()), values)


def test_a_title_in_a_windows_code_page_does_no_harm():
    np.testing.assert_array_equal(read("Densité (µm)\n" + table(VALUES), "cp1252"), VALUES)


def test_a_header_orders_the_pixels_even_as_a_comment():
    text = "# hold,x0,x10,x9\n" + table(VALUES[:, :4])
    np.testing.assert_array_equal(read(text), VALUES[:, [1, 3, 2]])


def test_units_below_the_header_and_totals_below_the_rows_are_no_data():
    header, units = ["file", "hold", "x0", "x1", "x2"], ["", "ms", "rad", "rad", "rad"]
    rows = [["a.fits", *row] for row in VALUES[:, :4]]
    text = table([header, units, *rows, ["Total", *VALUES.sum(axis=0)[:4]]])
    np.testing.assert_array_equal(read(text), VALUES[:, 1:4])


def test_a_stream_is_left_open():
    stream = io.BytesIO(table(VALUES).encode())
    np.testing.assert_array_equal(read_image(stream), read_image(stream))


def test_missing_cells_are_masked_in_place():
    expected = [[1, np.nan, 7], [np.nan, 5, 2], [4, 3, np.nan]]
    np.testing.assert_array_equal(read("1,,7\nNaN,5,2\n4,3,\n"), expected)


def test_an_index_is_announced_and_can_be_denied():
    ramp = np.arange(120).reshape(10, 12)
    np.testing.assert_array_equal(read(table(ramp)), ramp)
    indexed = np.column_stack([np.arange(9), VALUES])
    assert "index" in read_shot(io.BytesIO(table(indexed).encode())).notes[0]
    np.testing.assert_array_equal(read(table(indexed), labels="none"), indexed)
    np.testing.assert_array_equal(read(table(VALUES), labels="both"), VALUES[1:, 1:])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table(VALUES)[:-30], "line 9 has . values, and others have 10"),
        (table(VALUES).replace(str(VALUES[4, 4]), "oops"), "line 5 holds 'oops'"),
        (table(VALUES).replace(str(VALUES[0, 4]), "oops"), "line 1 holds 'oops'"),
        (table(VALUES).replace(str(VALUES[0, 0]), "#DIV/0!"), "line 1 holds '#DIV/0!'"),
        ("1,234\t987\t1,002\n950\t1,100\t12\n", "1,234 may mark decimals or thousands"),
        ("1,234;2,987\n3,950;1,100\n", "1,234 may mark decimals or thousands"),
        ("1.25;987,1;2,5\n950,5;1,2;12,5\n", "line 1 holds '1.25'"),
        ('name,x0,x1\n"two\nlines",1,2\nb,3,4\n', "line 3 has an unclosed quote"),
        ("Dear diary,\nno shots today.\n", "no rows of real numbers"),
        ("", "empty"),
    ],
)
def test_what_cannot_be_understood_is_named(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("separator", ["\t", ";", ","])
@pytest.mark.parametrize("marks", [",.", ".,", " ,", "'.", "\xa0,", "\u202f,"])
@pytest.mark.parametrize(("scale", "places"), [(3e3, 0), (3e3, 1), (3e6, 0)])
def test_thousands_separators_are_understood(separator, marks, scale, places):
    values = (scale * np.random.default_rng(2).random((12, 14))).round(places)
    quote, swap = '"' * (separator == ","), str.maketrans(",.", marks)
    rows = [[quote + f"{v:,.{places}f}".translate(swap) + quote for v in row] for row in values]
    np.testing.assert_array_equal(read(table(rows, separator)), values)


def test_a_flag_settles_an_ambiguous_comma_and_a_point_marks_decimals_unless_it_cannot():
    text = "1,234\t2,987\n3,950\t1,100\n"
    assert read(text, decimal="comma")[0, 0] == 1.234 and read(text, decimal="point")[0, 0] == 1234
    values = (1 + abs(VALUES)).round(3)
    rows = [[100 + n, *(f"{value:.3f}" for value in row)] for n, row in enumerate(values)]
    np.testing.assert_array_equal(read(table(rows)), values)
    hundreds = np.rint(100 + 100 * values)
    for separator in " ,":
        np.testing.assert_array_equal(read(table(hundreds.astype(int), separator)), hundreds)


def test_a_kinetic_series_in_one_table_is_its_frames():
    frames = np.random.default_rng(0).integers(0, 99, (4, 16, 10))
    indexed = table(np.vstack([np.c_[1:17, frame] for frame in frames]), "\t")
    for text in (indexed, "\n".join(map(table, frames))):
        np.testing.assert_array_equal(read(text, index=2), frames[2])
        with pytest.raises(InputError, match=r"4 × 16 × 10.*`stack`"):
            read(text)
    with pytest.raises(InputError, match="last frame is cut short"):
        read("".join(indexed.splitlines(keepends=True)[:-3]))
