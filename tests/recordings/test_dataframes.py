import numpy as np
import pandas as pd
import polars as pl
import pytest

import streamdet
from streamdet.errors import InputError
from tests.machine import episode, healthy, model, shaking


def frame(samples, pause_at=None, zone="Europe/Berlin", **more):
    rows = np.arange(len(samples))
    elapsed = pd.to_timedelta(20 * rows + 60_000 * (rows >= (pause_at or len(rows))), unit="ms")
    index = pd.Timestamp("2024-02-01 13:00", tz=zone) + elapsed
    return pd.DataFrame(samples, index, columns=list("xyz")).assign(**more)


def in_polars(given):
    return pl.from_pandas(given.rename_axis("taken").reset_index())


each_library = pytest.mark.parametrize("convert", [lambda given: given, in_polars], ids=["pandas", "polars"])


@each_library
def test_fit_takes_the_rate_the_gaps_and_the_healthy_rows(convert):
    given = frame(np.vstack([healthy(6000), shaking(500)]), 2950, anomaly=[0] * 6000 + [1] * 500)
    with pytest.warns(UserWarning, match="500 rows labelled '1' were left out"):
        fitted = streamdet.fit(convert(given), window="2s")
    expected = streamdet.fit(np.split(healthy(6000), [2950]), window=100, rate=50, channels="xyz")
    assert (fitted.channels, fitted.rate, fitted.fingerprint) == (("x", "y", "z"), 50, expected.fingerprint)


def test_named_channels_overrule_the_guess_and_numbered_columns_stay_unnamed():
    given = frame(healthy(1000), state=np.arange(1000) % 2)
    assert streamdet.fit({"idle": [given]}, channels=["state", "x"]).channels == ("state", "x")
    fitted = streamdet.fit(given[list("xyz")].set_axis(range(3), axis=1))
    assert (fitted.named, len(fitted.channels), fitted.rate) == (False, 3, 50)
    assert streamdet.fit(given["x"]).rate == 50


@each_library
def test_decisions_come_back_as_a_frame_with_their_times(convert):
    samples, labels = episode()
    given = frame(samples, 150, label=labels)[["z", "label", "y", "x"]]
    result = streamdet.detect(model(), convert(given))
    assert type(result) is type(convert(given))
    result = result if isinstance(result, pd.DataFrame) else result.to_pandas().set_index("time")
    detector = model().detector()
    expected = detector.push(samples[:150])
    detector.gap()
    expected += detector.push(samples[150:])
    assert result["statistic"].tolist() == [d.statistic for d in expected]
    assert result["health"].tolist() == [d.health for d in expected]
    assert result.index.tolist() == given.index[[d.end - 1 for d in expected]].tolist()
    assert str(result.index.tz) == "Europe/Berlin"
    assert result["alarms"].dropna().iloc[[0, -1]].tolist() == ["change raised", "change cleared"]


def test_a_long_frame_and_one_without_times():
    wide = frame(healthy(500), zone=None)
    long = wide.melt(ignore_index=False)
    with pytest.warns(UserWarning, match="a long table"):
        assert streamdet.detect(model(), long)["statistic"].equals(
            streamdet.detect(model(), wide)["statistic"]
        )
    assert streamdet.detect(model(), wide.reset_index(drop=True))["end"].tolist() == [100, 200, 300, 400, 500]
    with pytest.raises(InputError, match="pandas or Polars"):
        streamdet.detect(model(), healthy(500))


def test_refit_splits_a_frame_at_its_gaps_too():
    samples = shaking(2000)
    refitted = streamdet.refit(model(), fault={"worn": frame(samples, 950, state="running")})
    assert (
        refitted.fingerprint == streamdet.refit(model(), fault={"worn": np.split(samples, [950])}).fingerprint
    )
