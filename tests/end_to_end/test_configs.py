"""Every config in the manual passes `serve --check`."""

import re
import tomllib
from pathlib import Path

import pytest

import streamdet
from tests.client.commands import ROOT
from tests.common import noise
from tests.machine import run

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("plugins/*/README.md")]
CONFIGS = [
    pytest.param(text, id=f"{page.relative_to(ROOT)} {number}")
    for page in sorted(PAGES)
    for number, text in enumerate(re.findall(r"(?ms)^```toml\n(.*?)^```", page.read_text()))
    if "[project" not in text
]


@pytest.mark.parametrize("text", CONFIGS)
def test_it_is_accepted(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    settings = tomllib.loads(text)
    model = streamdet.fit(noise(0, 400), window=10, channels="xyz", rate=1 / 300)
    for name in [rule["model"] for rule in settings.get("streams", ()) if "model" in rule]:
        model.save(name)
    if "security" in settings:
        Path("clients").mkdir()
        for name in ("daemon", "laptop", "clients/one"):
            run("keygen", name)
    Path("config.toml").write_text(text + "\n[[streams]]\nlearn = 1000\n" * ("streams" not in settings))
    run("serve", "--config", "config.toml", "--check")
