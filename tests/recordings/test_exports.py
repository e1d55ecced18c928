"""Simulated files in the shapes that loggers, historians and instruments export."""

import re
import zipfile
from datetime import UTC, datetime, timedelta

import nptdms
import numpy as np
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal
from scipy.io import savemat

from streamdet.errors import InputError
from streamdet.recordings import read, text
from streamdet.recordings.formats import archive

START, COUNT = datetime(2024, 3, 21, tzinfo=UTC), 700
VALUES = np.random.default_rng(0).normal(20, size=(COUNT, 2)).round(3)
SETTINGS = ["Record Length,700", "Sample Interval,1e-4", ",", "Source,CH1", "Vertical Units,V"]


def rows(row, seconds=10):
    return "".join(
        row.format(
            i=i,
            a=a,
            b=b,
            t=i * seconds,
            at=START + timedelta(seconds=i * seconds),
            unix=1710979200 + i * seconds,
        )
        + "\n"
        for i, (a, b) in enumerate(VALUES)
    )


SENSORS = rows("sensor.a,{a},{at:%FT%TZ},") + rows("sensor.b,{b},{at:%FT%TZ},")
EXPORTS = {
    "rows of units and of methods": (
        '"TOA5","site","CR6","1"\n"TIMESTAMP","RECORD","a","b"\n"TS","RN","",""\n"","","WVc","Hst"\n'
        + rows('"{at:%F %T}",{i},{a},{b}'),
        ("a", "b"),
        0.1,
    ),
    "settings that are numbers": (
        "LabVIEW Measurement\t\nChannels\t2\t\nSamples\t700\t700\nX0\t0\t0\nDelta_X\t0.002\t0.002\n"
        "Y_Dimension\tg\tg\n***End_of_Header***\t\t\nX_Value\ta\tb\tComment\n" + rows("\t{a}\t{b}"),
        ("a", "b"),
        500,
    ),
    "a rate above the table": ("Sample rate (kHz),2\na,b\n" + rows("{a},{b}"), ("a", "b"), 2000),
    "settings beside the samples": (
        "".join(
            f"{(SETTINGS[i:] or [','])[0]},,{line}"
            for i, line in enumerate(rows("{t:.4f},{a},,{t:.4f},{b}", 1e-4).splitlines(True))
        ),
        ("0", "1"),
        10_000,
    ),
    "a first entity with attributes": (
        "entity_id,state,last_changed,temperature\n" + rows("climate.c,heat,{at:%FT%TZ},{a}") + SENSORS,
        ("sensor.a", "sensor.b"),
        0.1,
    ),
    "a first entity with no numbers": (
        "entity_id,state,last_changed,unit\n" + rows("climate.c,heat,{at:%FT%TZ},") + SENSORS,
        ("sensor.a", "sensor.b"),
        0.1,
    ),
    "a validity": (
        "VarName;TimeString;VarValue;Validity\n" + rows("a;{at:%d.%m.%Y %T};{a};1\nb;{at:%d.%m.%Y %T};{b};1"),
        ("a", "b"),
        0.1,
    ),
    "a clock whose name gives a wrong unit": (
        "Time_ms;VarName;VarValue;TimeString\n"
        + rows("4537200{i:04}00;a;{a};{at}\n4537200{i:04}00;b;{b};{at}"),
        ("a", "b"),
        0.1,
    ),
    "a reading with no tag": (
        "time,tag,value\n" + rows("{at},a,{a}\n{at},b,{b}") + f"{START},,1\n",
        ("a", "b"),
        0.1,
    ),
    "an identifier that is forced to be text": (
        "time;meter;a;b\n" + rows('{at:%F %T};="0099";{a};{b}'),
        ("a", "b"),
        0.1,
    ),
    "hexadecimal": ("time,raw,a,b\n" + rows("{at:%F %T},03E9,{a},{b}"), ("a", "b"), 0.1),
    "numbered channels above their units": (
        "x-axis,1,2\nsecond,Volt,Volt\n" + rows("{t:.4f},{a},{b}", 1e-4),
        ("1", "2"),
        10_000,
    ),
    "tags whose times are not in order": (
        rows('{{"values":[{{"id":"a","v":{a},"t":{unix}003}},{{"id":"b","v":{b},"t":{unix}000}}]}}'),
        ("a", "b"),
        0.1,
    ),
    "a nested clock": (rows('{{"params":{{"ts":{unix},"a":{a},"b":{b}}}}}'), ("params.a", "params.b"), 0.1),
    "a record for each node": (
        "".join(
            rows(
                '{{"fields":{{"Quality":"OK (0x0)","N":{N}}},"tags":{{"id":"N"}},"ts":{unix}}}'.replace(
                    "N", name
                )
            )
            for name in "ab"
        ),
        ("a", "b"),
        0.1,
    ),
    "Unix time at an odd pace": ("time,a,b\n" + rows("{unix},{a},{b}", 125), ("a", "b"), 0.008),
}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("name", EXPORTS)
def test_the_channels_and_the_rate(read_text, name, line_end):
    content, channels, rate = EXPORTS[name]
    recording = read_text(content.replace("\n", line_end))
    assert (recording.layout.channels, recording.layout.rate) == (channels, rate)
    assert_array_equal(recording.arrays, [VALUES])


@pytest.mark.parametrize(
    ("good", "bad", "options"),
    [("Good", "Bad_Stale", {}), (192, 0, {}), (0, 1, {"good": "0"}), (192, 24, {"where": ("quality=192",)})],
)
@pytest.mark.parametrize(
    ("head", "row"),
    [
        ("time,path,value,Quality", "{at},a,{a},Q{i}\n{at},b,{b},G"),
        ("time,a,a quality,b", "{at},{a},Q{i},{b}"),
        ("time,a,Quality,b,Quality", "{at},{a},Q{i},{b},G"),
        ("time,a Value,a Quality,b Value,b Quality", "{at},{a},Q{i},{b},G"),
    ],
    ids=["long", "wide", "twins", "pairs"],
)
def test_an_outage_is_missing_and_is_never_held(read_text, head, row, good, bad, options):
    if "where" in options and "path" not in head:
        options = {"good": "192"}
    content = rows(row.replace("{i}", "{i};")).replace("Q300;", str(bad)).replace("Q301;", str(bad))
    content = head + "\n" + re.sub(r"(?m)Q\d+;|G$", str(good), content)
    expected = VALUES.copy()
    expected[300:302, 0] = np.nan
    assert_array_equal(read_text(content, **options).arrays, [expected])


@pytest.mark.parametrize("row", ['{{"ts":{unix},"a":{a}}}', '{{"ts":{unix},"tag":"a","value":{a}}}'])
def test_a_quality_that_is_sent_only_when_bad_counts_however_late_it_comes(read_text, monkeypatch, row):
    monkeypatch.setattr(text, "_HEAD_BYTES", 1000)
    lines = rows(row).splitlines()
    lines[600] = lines[600].replace("}", ',"quality":"Bad"}')
    (samples,) = read_text("\n".join(lines)).arrays
    assert np.flatnonzero(np.isnan(samples)).tolist() == [600]


def test_decimals_that_are_padded_with_zeros_stay_numbers(read_text):
    assert read_text("a\n" + rows("{i:04}")).arrays[0].ravel().tolist() == list(range(COUNT))


def test_a_code_that_may_be_good_or_bad_is_refused_with_the_option(read_text):
    content = "time,a,quality\n" + rows("{at},{a},0")
    with pytest.raises(InputError, match="in the option `good`"):
        read_text(content)
    assert read_text(content, quality="none").layout.channels == ("a", "quality")


def test_columns_with_other_names_are_told_by_options(read_text):
    content = "when,what,least,most,flag\n" + rows("{at},a,0.5,{a},OK\n{at},b,0.5,{b},OK")
    recording = read_text(content.replace("OK", "??", 1), tag="what", value="most", quality="flag", good="OK")
    assert_array_equal(recording.arrays[0][:2], [[np.nan, VALUES[0, 1]], VALUES[1]])


def test_hexadecimal_is_never_a_large_number(read_text):
    recording = read_text("time,tag,value\n" + rows("{at},a,{a}") + f"{START},b,03E9\n")
    assert recording.layout.channels == ("a",)
    with pytest.raises(InputError, match="many numbers are unreadable"):
        read_text("time,raw\n" + rows("{at},03E9"), columns=("raw",))


@pytest.mark.parametrize("form", ["text", "[h]:mm:ss", "h:mm:ss"])
def test_elapsed_times_keep_their_days(tmp_path, form):
    hours = np.arange(COUNT) + 72 * (np.arange(COUNT) >= 300)
    if form == "text":
        lines = (
            f"{hour // 24} days {hour % 24:02}:00:00,{a}\n"
            for hour, a in zip(hours, VALUES[:, 0], strict=True)
        )
        (tmp_path / "log").write_text("time,a\n" + "".join(lines))
    else:
        with xlsxwriter.Workbook(tmp_path / "log") as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["time", "a"])
            sheet.write_column(1, 0, hours / 24, book.add_format({"num_format": form}))
            sheet.write_column(1, 1, VALUES[:, 0])
    first, second = read(tmp_path / "log").pieces
    assert np.concatenate([first.times, second.times]) == pytest.approx(3600 * hours, abs=0.01)


@pytest.mark.parametrize(("name", "seconds"), [("time", 0.01), ("t", 10), ("time", 3600)])
def test_a_matlab_datenum_is_a_date(tmp_path, name, seconds):
    days = START.toordinal() + 366 + np.arange(COUNT) * seconds / 86400
    savemat(tmp_path / "a.mat", {name: days, "x": VALUES})
    times = read(tmp_path / "a.mat").pieces[0].times
    assert times - START.timestamp() == pytest.approx(seconds * np.arange(COUNT), abs=1e-3)


@pytest.mark.parametrize(("unit", "rate"), [("ms", 500), ("s", 0.5), ("Hz", None)])
def test_a_waveforms_step_has_a_unit(tmp_path, unit, rate):
    channel = nptdms.ChannelObject("g", "a", VALUES[:, 0], {"wf_increment": 2.0, "wf_xunit_string": unit})
    with nptdms.TdmsWriter(tmp_path / "a.tdms") as writer:
        writer.write_segment([channel])
    assert read(tmp_path / "a.tdms").layout.rate == rate


@pytest.mark.parametrize("cell", ["BZ1048576", "XFD2000", "F1048576"])
def test_a_stray_cell_is_refused_before_it_takes_the_memory(tmp_path, cell):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, VALUES[:, 0])
        sheet.write(cell, 1)
        sheet.write_blank("XFD1048576", None, book.add_format({"bold": True}))
    with pytest.raises(InputError, match="stray cell"):
        read(tmp_path / "a.xlsx")


def test_so_is_one_in_an_opendocument_sheet(tmp_path):
    cell = '<table:table-cell office:value-type="float" office:value="1"/>'
    far = f'<table:table-row><table:table-cell table:number-columns-repeated="77"/>{cell}</table:table-row>'
    empty = '<table:table-row table:number-rows-repeated="1000000"><table:table-cell/></table:table-row>'
    for name, end in (("near.ods", ""), ("far.ods", empty + far)):
        with zipfile.ZipFile(tmp_path / name, "w") as book:
            book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
            table = f"<table:table-row>{cell}</table:table-row>" * 30 + end
            book.writestr(
                "content.xml", f'<office:body><table:table table:name="a">{table}</table:table></office:body>'
            )
    assert read(tmp_path / "near.ods").arrays[0].shape == (30, 1)
    with pytest.raises(InputError, match="stray cell"):
        read(tmp_path / "far.ods")


@pytest.mark.parametrize("is_packed", [False, True])
def test_an_array_in_a_struct_counts_towards_the_limit(tmp_path, monkeypatch, is_packed):
    savemat(tmp_path / "a.mat", {"first": 1, "run": {"inner": {"x": VALUES}}}, do_compression=is_packed)
    monkeypatch.setattr(archive, "MOST_UNPACKED_BYTES", VALUES.nbytes)
    with pytest.raises(InputError, match="it unpacks to"):
        read(tmp_path / "a.mat")


def test_many_tags_on_a_fine_clock_and_an_absurd_rate_are_refused(read_text):
    lines = (
        f"{START + timedelta(hours=hour)},tag{tag},{hour}\n" for hour in range(30) for tag in range(1000)
    )
    content = "time,tag,value\n" + "".join(lines)
    with pytest.raises(InputError, match="give a longer --every"):
        read_text(content, rate=1)
    with pytest.raises(InputError, match="--rate must lie between"):
        read_text(content, rate=1e308)
