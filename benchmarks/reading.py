"""Reading simulated recordings of each form, against the library underneath, pandas and Polars.

python -m benchmarks.reading [--only NAME...] [--rows N]

Times are CPU time, the best of three rounds. The others only load the table, with the options that it needs.
"""

import argparse
import tempfile
import time
import zipfile
from functools import partial
from pathlib import Path

import nptdms
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
from python_calamine import CalamineWorkbook
from scipy.io import loadmat, wavfile

import streamdet
from benchmarks import files
from benchmarks.timing import format_duration, table
from streamdet.recordings import Reader, ReadOptions

_LOCAL, _UNUSUAL = "%d.%m.%Y %H:%M:%S.%f", "%H:%M:%S.%f on %d/%m/%y"


def _arrow(source, separator=",", **conversion):
    reading, parsing = (
        pyarrow.csv.ReadOptions(use_threads=False),
        pyarrow.csv.ParseOptions(delimiter=separator),
    )
    return pyarrow.csv.read_csv(source, reading, parsing, pyarrow.csv.ConvertOptions(**conversion))


def _csv(separator=",", decimal=".", missing=""):
    return (
        lambda path: _arrow(path, separator, decimal_point=decimal, null_values=[missing]),
        lambda path: pd.read_csv(path, sep=separator, decimal=decimal, na_values=missing),
        lambda path: pl.read_csv(
            path, separator=separator, decimal_comma=decimal == ",", null_values=missing
        ),
    )


def _dated(spelling=None):
    """Arrow reads ISO dates. It cannot read fractions of a second in others, and leaves those as text."""
    for_polars = spelling and spelling.replace(".%f", "%.f")
    return (
        _arrow,
        lambda path: pd.read_csv(path, parse_dates=["time"], date_format=spelling or "ISO8601"),
        lambda path: pl.read_csv(path).with_columns(
            pl.col("time").str.to_datetime(for_polars, time_zone="UTC")
        ),
    )


def _long():
    _, pandas, polars = _dated()
    return (
        _arrow,
        lambda path: pandas(path).pivot(index="time", columns="tag", values="value"),
        lambda path: polars(path).pivot("tag", index="time"),
    )


def _json():
    options = pyarrow.json.ReadOptions(use_threads=False)
    return (
        lambda path: pyarrow.json.read_json(path, options),
        lambda path: pd.read_json(path, lines=True),
        pl.read_ndjson,
    )


def _unzipped(path):
    with zipfile.ZipFile(path) as archive:
        return _arrow(pa.BufferReader(archive.read("run.csv")))


def _each_file(load):
    return lambda folder: [load(path) for path in folder.iterdir()]


# By file name: its title, and how the library underneath, pandas and Polars load it.
FORMS = {
    "plain.csv": ("CSV", *_csv()),
    "commas.csv": ("CSV, semicolons and decimal commas", *_csv(";", ",")),
    "quoted.csv": ("CSV, quoted, with Windows line ends", *_csv()),
    "spaces.txt": ("Separated by spaces", *_csv(" ")),
    "holes.csv": ("CSV, `ERR` in one row of 1,000", *_csv(missing="ERR")),
    "iso.csv": ("CSV, ISO times with a zone", *_dated()),
    "local.csv": ("CSV, local times", *_dated(_LOCAL)),
    "format.csv": ("CSV, `--time-format`", *_dated(_UNUSUAL)),
    "long.csv": ("Long table, tags in turn", *_long()),
    "series.csv": ("Long table, one tag after another", *_long()),
    "plain.csv.gz": ("CSV in gzip", *_csv()),
    "plain.zip": ("CSV in a zip archive", _unzipped, pd.read_csv, None),
    "captures": (f"Folder of CSV captures, {files.CAPTURE:,} rows each", *map(_each_file, _csv())),
    "flat.jsonl": ("JSON Lines", *_json()),
    "nested.jsonl": ("JSON Lines, nested", *_json()),
    "plain.parquet": (
        "Parquet",
        lambda path: pyarrow.parquet.read_table(path, use_threads=False),
        pd.read_parquet,
        pl.read_parquet,
    ),
    "plain.xlsx": (
        "Workbook, a tenth of the rows",
        lambda path: (
            CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
        ),
        lambda path: pd.read_excel(path, engine="calamine"),
        None,
    ),
    "plain.wav": ("WAV", lambda path: wavfile.read(path)[1].astype(float), None, None),
    "plain.tdms": ("TDMS", nptdms.TdmsFile.read, None, None),
    "plain.mat": ("MATLAB", loadmat, None, None),
    "plain.npy": ("`.npy`", np.load, None, None),
}


def _cpu_seconds(functions, argument):
    """Each function's best time, over rounds in which they take turns. None stays None."""

    def once(function):
        start = time.process_time()
        function(argument)
        return time.process_time() - start

    rounds = [[function and once(function) for function in functions] for _ in range(3)]
    return [None if None in times else min(times) for times in zip(*rounds, strict=True)]


def _read(path):
    options = ReadOptions(time_format=_UNUSUAL if path.name.endswith("format.csv") else None)
    with Reader(path, options) as reader:
        for _ in reader:
            pass


def _formatted(times):
    return [format_duration(seconds) if seconds else "" for seconds in times]


def _file_rows(folder, names, rows):
    for name in names:
        title, *others = FORMS[name]
        count = rows // 10 if name.endswith(".xlsx") else rows
        usual, large = (files.write(folder, name, files.machine(each)) for each in (count // 10, count))
        yield title, *_formatted(_cpu_seconds([_read], usual) + _cpu_seconds([_read, *others], large))


def _dataframe_rows(rows):
    model = streamdet.fit(files.dated(files.machine(30_000, seed=1)), window=100)
    for title, convert in (
        ("pandas", lambda dataframe: dataframe.to_pandas().set_index("time")),
        ("Polars", lambda dataframe: dataframe),
    ):
        usual, large = (files.machine(count) for count in (rows // 10, rows))
        tables = (convert(files.dated(each)) for each in (usual, large))
        times = [_cpu_seconds([partial(streamdet.detect, model)], each)[0] for each in tables]
        pushing = _cpu_seconds(
            [lambda samples: model.detector().push(samples)], large[files.CHANNELS].to_numpy()
        )
        yield (
            f"`streamdet.detect` on a {title} data frame, against `push`",
            *_formatted([*times, *pushing, None, None]),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*FORMS, "dataframes"], default=[*FORMS, "dataframes"])
    parser.add_argument("--rows", type=int, default=10**6)
    options = parser.parse_args()

    def rows(folder):
        yield from _file_rows(folder, [name for name in options.only if name in FORMS], options.rows)
        yield from _dataframe_rows(options.rows) if "dataframes" in options.only else ()

    sizes = (f"{count:,} rows" for count in (options.rows // 10, options.rows))
    with tempfile.TemporaryDirectory() as folder:
        header = ("Form", *sizes, "Library alone", "pandas", "Polars")
        table("Reading a time and three channels", header, rows(Path(folder)))


if __name__ == "__main__":
    main()
