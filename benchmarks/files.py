"""Simulated recordings of any length, in each form that the reader takes."""

import gzip
import zipfile

import nptdms
import numpy as np
import polars as pl
import xlsxwriter
from scipy.io import savemat, wavfile

from benchmarks.simulated import creeping_machine

RATE = 100
CAPTURE = 2500
CHANNELS = ["x", "y", "z"]
_START = np.datetime64("2024-03-20T06:00:00", "ms")


def machine(count, seed=0, faults=0):
    """Three axes at 100 Hz. With `faults`, that many spells of imbalance, and a label for them."""
    faulty = np.arange(count) * 4 * faults // count % 4 == 2
    samples = creeping_machine(np.random.default_rng(seed), count, imbalance=1.0 * faulty).round(5)
    columns = {"time": np.arange(count) / RATE} | dict(zip(CHANNELS, samples.T, strict=True))
    return pl.DataFrame(columns | ({"fault": faulty.astype(int)} if faults else {}))


def dated(table):
    return table.with_columns(time=_START + np.arange(len(table)) * (1000 // RATE))


def long(table, alternating=True):
    """As many rows as `table` has, of a time, a tag and a value. There is a reading of each tag a second."""
    count = len(table) // len(CHANNELS)
    wide = table[:count].with_columns(time=_START + 1000 * np.arange(count))
    readings = wide.unpivot(CHANNELS, index="time", variable_name="tag")
    return readings.sort("time", maintain_order=True) if alternating else readings


def _spelt(spelling, **options):
    return lambda table, path: dated(table).write_csv(path, datetime_format=spelling, **options)


def _with_holes(table, path):
    """One cell in a thousand is a logger's word for an outage."""
    failed = pl.int_range(len(table)) % 1000 == 999
    table.with_columns(x=pl.when(failed).then(pl.lit("ERR")).otherwise(pl.col("x").cast(str))).write_csv(path)


def _gzip(table, path):
    path.write_bytes(gzip.compress(table.write_csv().encode(), 1))


def _zip(table, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("run.csv", table.write_csv())


def _workbook(table, path):
    with xlsxwriter.Workbook(path, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        for place, row in enumerate([table.columns, *table.iter_rows()]):
            sheet.write_row(place, 0, row)


def _tdms(table, path):
    waveform = {"wf_increment": 1 / RATE}
    with nptdms.TdmsWriter(path) as writer:
        for part in table.iter_slices(10_000):
            writer.write_segment(
                [nptdms.ChannelObject("run", c, part[c].to_numpy(), waveform) for c in CHANNELS]
            )


def _captures(table, path):
    path.mkdir()
    for place, capture in enumerate(table.iter_slices(CAPTURE)):
        capture.write_csv(path / f"capture{place}.csv")


def _axes(table):
    return table.select(CHANNELS).to_numpy()


# By file name, a function that writes a table of `machine` to a path.
WRITERS = {
    "plain.csv": pl.DataFrame.write_csv,
    "commas.csv": lambda table, path: table.write_csv(path, separator=";", decimal_comma=True),
    "quoted.csv": lambda table, path: table.write_csv(path, quote_style="always", line_terminator="\r\n"),
    "spaces.txt": lambda table, path: table.write_csv(path, separator=" "),
    "holes.csv": _with_holes,
    "iso.csv": _spelt("%Y-%m-%dT%H:%M:%S%.3f+01:00"),
    "local.csv": _spelt("%d.%m.%Y %H:%M:%S%.3f"),
    "format.csv": _spelt("%H:%M:%S%.3f on %d/%m/%y"),
    "long.csv": lambda table, path: long(table).write_csv(path),
    "series.csv": lambda table, path: long(table, alternating=False).write_csv(path),
    "plain.csv.gz": _gzip,
    "plain.zip": _zip,
    "captures": _captures,
    "flat.jsonl": pl.DataFrame.write_ndjson,
    "nested.jsonl": lambda table, path: table.select("time", acc=pl.struct(CHANNELS)).write_ndjson(path),
    "plain.parquet": pl.DataFrame.write_parquet,
    "plain.xlsx": _workbook,
    "plain.wav": lambda table, path: wavfile.write(path, RATE, (_axes(table) * 8000).astype(np.int16)),
    "plain.tdms": _tdms,
    "plain.mat": lambda table, path: savemat(path, {"x": _axes(table), "fs": RATE}),
    "plain.npy": lambda table, path: np.save(path, _axes(table)),
}


def write(folder, name, table):
    path = folder / f"{len(table)}-{name}"
    WRITERS[name](table, path)
    return path
