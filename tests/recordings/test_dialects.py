import gzip
import itertools
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamdet.errors import InputError
from streamdet.recordings import delimited, text
from tests.recordings.shapes import SAMPLES, spelt, with_line

CLEAN = spelt()
SEMICOLONS = CLEAN.replace(",", ";")
SAME = {
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "aligned": spelt("{t:8.2f} {x:9} {y:9} {z:9}", "    time    x    y    z\n"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "decimal commas and spaces": CLEAN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": spelt('"{t:.2f}";"{x}";"{y}";"{z}"', "time;x;y;z\n")
    .replace(".", ",")
    .replace(";", ","),
    "blank line and trailing separator": "\n" + SEMICOLONS.replace(".", ",").replace("\n", ";\n"),
    "trailing separator in rows only": spelt("{t:.2f},{x},{y},{z},"),
    "trailing separator in header only": spelt(head="time,x,y,z,\n"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "utf-8 mark": CLEAN.encode("utf-8-sig"),
    "titles": "Pump 3, run 7\nRate,50\nStarted: 2024-02-01 10:00\n\n" + CLEAN,
    "padded titles": "Pump 3,,,\nRate,50,,\n,,,\n" + CLEAN,
    "settings table": "rate,range,bits,gain\n50,16,12,1\n" + CLEAN,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "units row": with_line(CLEAN, 1, "s,m/s^2,m/s^2,m/s^2"),
    "commented header": spelt("{t:.2f} {x} {y} {z}", "# logger 2\n# time x y z\n"),
    "markdown fence": f"```csv\n{CLEAN}```\n",
    "comment": with_line(CLEAN, 50, "# battery 80%, ok"),
    "empty rows": with_line(with_line(with_line(CLEAN, 50, ""), 90, ",,,"), 1, ",,,") + ",,,\n" * 5 + " \n",
    "dashes for units": with_line(CLEAN, 1, ",-,-,-"),
    "totals": CLEAN + "Total,1,2,3\nAverage,1,2,3\n",
    "semicolon comments": spelt(head=";Title, X16\n;Headers, time,x,y,z\n") + ";shutdown\n",
    "tuples": spelt("({t:.2f}, {x}, {y}, {z})"),
    "exponents": spelt("{t:.6E},{x:.6E},{y:.6E},{z:.6E}", '"time","x","y","z"\n'),
    "units in cells": spelt("{t:.2f},{x} g,{y} g,{z} g"),
    "typographic minus": CLEAN.replace("-", "−"),
    "serial plotter": spelt("time:{t:.2f},x:{x},y:{y},z:{z}", ""),
    "boot banner": spelt(
        "time:{t:.2f} x:{x} y:{y} z:{z}", "rst:0x1 (RESET),boot:0x13\nsensor ok\nall is now well\n"
    ),
    "serial monitor": spelt("10:00:{t:06.3f} -> {x},{y},{z}", "09:59:59.980 -> x,y,z\n"),
    "text with separators": spelt('{t:.2f},{x},"fine, so\nfar",{y},{z}', "time,x,comment,y,z\n"),
}


@pytest.mark.parametrize("name", SAME)
def test_every_spelling_gives_the_clean_samples(read_text, name):
    recording = read_text(SAME[name])
    assert recording.layout.channels == ("x", "y", "z")
    assert recording.layout.rate == 50
    assert_array_equal(recording.arrays, [SAMPLES])


@pytest.mark.parametrize("name", SAME)
def test_where_the_blocks_are_cut_changes_nothing(read_text, monkeypatch, name):
    monkeypatch.setattr(text, "_HEAD_BYTES", 901)
    monkeypatch.setattr(text, "BLOCK_BYTES", 397)
    assert_array_equal(read_text(SAME[name]).arrays, [SAMPLES])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_until_it_is_named(read_text, encoding):
    content = spelt(head="time,Öl,Äl,z\n").encode(encoding)
    with pytest.raises(InputError, match=r"not UTF-8.*--encoding"):
        read_text(content)
    assert read_text(content, encoding=encoding).layout.channels == ("Öl", "Äl", "z")
    with pytest.raises(InputError, match="is unknown"):
        read_text(content, encoding="hex")


def test_bare_numbers_in_every_dialect(read_text):
    random = np.random.default_rng(1)
    for separator, mark, width, digits in itertools.product(",;\t| ", ".,", (1, 2, 5), (0, 2, 6)):
        if separator == mark or (mark == "," and width == 1):
            continue
        values = np.round(random.normal(0, 30, (40, width)), digits) + 0.0
        rows = [separator.join(f"{v:.{digits}f}".replace(".", mark) for v in row) for row in values]
        recording = read_text("\n".join(rows))
        assert_array_equal(recording.arrays, [values], err_msg=rows[0])
        assert not recording.layout.named


def test_one_column_with_decimal_commas(read_text):
    assert read_text("level\n0,5\n1,25\n2,05\n-0,5\n").arrays[0].ravel().tolist() == [0.5, 1.25, 2.05, -0.5]
    with pytest.raises(InputError, match="--separator"):
        read_text("level\n3,5\n1,25\n2,5\n")
    assert read_text("level\n3,5\n1,25\n2,5\n", separator=";").arrays[0].shape == (3, 1)


def test_a_comma_before_three_digits_needs_proof(read_text):
    with pytest.raises(InputError, match="--decimal"):
        read_text("a;b\n1,234;2,500\n1,300;2,100\n")
    assert read_text("a;b\n1,234;2,500\n1,300;2,100\n", decimal=".").arrays[0][0].tolist() == [1234, 2500]
    assert read_text("a;b\n1,234;0,500\n1,300;2,100\n").arrays[0][0].tolist() == [1.234, 0.5]
    assert read_text("a;b\n1.234,5;1.500\n999,5;2\n").arrays[0][0].tolist() == [1234.5, 1500]


def test_an_unknown_spelling_of_many_numbers_is_refused(read_text):
    with pytest.raises(InputError, match="many numbers are unreadable"):
        read_text(re.sub(r"-([\d.]+)", r"(\1)", CLEAN))


def test_gzip(read_text):
    packed = gzip.compress(CLEAN.encode())
    assert_array_equal(read_text(packed, name="a.csv.gz").arrays, [SAMPLES])
    with pytest.raises(InputError, match="cannot be unpacked"):
        read_text(packed[:-100], name="a.csv.gz")


@pytest.mark.parametrize("place", [0, 1, 150, 299])
@pytest.mark.parametrize("cell", ["", "NaN", "N/A", "#DIV/0!", "1.2.3"])
def test_a_bad_cell_is_a_missing_value_in_its_place(read_text, place, cell):
    samples = SAMPLES.copy()
    samples[place, 0] = np.nan
    recording = read_text(spelt("{x},{y},{z}", "x,y,z\n", samples).replace("nan", cell))
    assert_array_equal(recording.arrays, [samples])
    assert any(repr(cell) in note for note in recording.notes) == (cell in ("#DIV/0!", "1.2.3"))


def test_a_dropout_without_time_stamps_is_kept_as_missing(read_text):
    samples = SAMPLES.copy()
    samples[100:160] = np.nan
    assert_array_equal(
        read_text(spelt("{x},{y},{z}", "x,y,z\n", samples).replace("nan", "")).arrays, [samples]
    )


@pytest.mark.parametrize("line", ["1.0,2.0", "1.0,2.0,3.0,4.0,5.0", '1.0,2.0,"3x#', "sensor ready"])
def test_a_damaged_row_is_one_missing_sample(read_text, line):
    recording = read_text(with_line(spelt("{x},{y},{z}", "x,y,z\n"), 101, line))
    [samples] = recording.arrays
    assert ": 1 (first: " in recording.notes[0]
    assert np.isnan(samples[100]).any()
    assert_array_equal(np.delete(samples, 100, axis=0), SAMPLES)


def test_a_repeated_header_is_a_gap_and_another_header_an_error(read_text):
    table = spelt("{x},{y},{z}", "x,y,z\n")
    assert_array_equal(read_text(table + table).arrays, [SAMPLES, SAMPLES])
    with pytest.raises(InputError, match="another header"):
        read_text(table * 3 + spelt("{z},{y},{x}", "z,y,x\n"))


def test_names_under_group_titles(read_text):
    recording = read_text(spelt("{x},{y},{z},{x}", "Accel,,Gyro,\nx,y,x,y\n"))
    assert recording.layout.channels == ("Accel x", "Accel y", "Gyro x", "Gyro y")
    for title in ("sep=,\n", "Pump 3,,\n"):
        assert read_text(spelt("{x},{y},{z}", title + "x,x,z\n")).layout.channels == ("x 1", "x 2", "z")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("time,x,y,z\n", "no rows of numbers"),
        ("Dear reader,\nsee page3 of the manual.\n", "no column holds numbers"),
        (bytes(range(128, 256)) * 20, "not UTF-8"),
        (CLEAN.encode("utf-16-le"), "not CSV.*--encoding"),
        (CLEAN.replace(".", ","), "header names 4 columns but the rows have 8"),
    ],
)
def test_what_is_no_recording_is_refused_with_the_cause(read_text, content, cause):
    with pytest.raises(InputError, match=f"data.csv: .*{cause}"):
        read_text(content)


def test_random_damage_never_gives_a_traceback(read_text):
    random = np.random.default_rng(2)
    sources = [content[:700] for content in SAME.values() if isinstance(content, str)]
    sources += [spelt('{{"t":{t},"a":[{x},{y}]}}', "")[:700], spelt("1/2/24 10:00:{t:05.2f},{x}")[:700]]
    outcomes = []
    for source in sources * 3:
        damaged = list(source[: random.integers(1, 700)])
        for place in random.integers(len(damaged), size=4):
            damaged[place] = random.choice(list(",;\t\n\"'# -.e0x:{[\0é"))
        try:
            outcomes.append(bool(read_text("".join(damaged)).arrays))
        except InputError:
            outcomes.append(False)
    assert sum(outcomes) > len(outcomes) / 2


def test_damaged_rows_are_read_alike_wherever_a_block_is_halved(read_text, monkeypatch):
    content = spelt()
    for place, line in ((40, "0.79,1.5"), (41, ""), (150, "2.95,1,2,3,4"), (151, "  "), (304, "6.0,7")):
        content = with_line(content, place, line)
    whole = read_text(content)
    monkeypatch.setattr(delimited, "_LEAST_TO_HALVE", 1)
    halved = read_text(content)
    assert_array_equal(halved.arrays, whole.arrays)
    assert halved.notes == whole.notes
    assert halved.notes[0].startswith("rows with too few cells: 2")
