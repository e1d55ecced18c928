#!/bin/bash
# Runs the main job (fit, serve, send, decisions) on aarch64 under emulation, with Debian's arm64 Python and
# PyPI's aarch64 wheels. It needs a Debian host with qemu-user-static and pip, and no root: all that it
# fetches is unpacked into the scratch folder, where a second run finds it again.
#
#   deploy/try-aarch64.sh SCRATCH_FOLDER
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${1:?give a scratch folder with 2 GB free}"
cd "$1"
scratch=$PWD
step() { printf '\n== %4d s  %s\n' "$SECONDS" "$*"; }

if [ ! -e root/unpacked ]; then
    step "Debian's arm64 Python"
    mkdir -p apt/{lists/partial,archives/partial,sources,conf} root
    touch apt/status
    grep -ls 'debian\.org' /etc/apt/sources.list /etc/apt/sources.list.d/* | xargs cp -t apt/sources || true
    private_apt() {
        apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "APT::Sandbox::User=$(id -un)" \
            -o "Dir::State=$scratch/apt" -o "Dir::State::status=$scratch/apt/status" -o "Dir::Cache=$scratch/apt" \
            -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$scratch/apt/sources" "$@"
    }
    private_apt update
    private_apt install --yes --download-only --no-install-recommends python3 libstdc++6 libgomp1
    for package in apt/archives/*.deb; do dpkg-deb --extract "$package" root; done
    [ -e root/lib ] || ln -s usr/lib root/lib
    touch root/unpacked
fi
python=(qemu-aarch64-static -L "$scratch/root" "$scratch/root/usr/bin/python3")
version=$("${python[@]}" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
glibc=$("${python[@]}" -c 'import os; print(os.confstr("CS_GNU_LIBC_VERSION").split(".")[1])')

step "streamdet and its aarch64 wheels"
rm -rf source wheel site job
mkdir source job
cp -r "$checkout"/{pyproject.toml,README.md,LICENSE,streamdet,plugins} source
python3 -m pip wheel --quiet --no-deps --wheel-dir wheel ./source
platforms=(--platform manylinux2014_aarch64)
for minor in $(seq 17 "$glibc"); do platforms+=(--platform "manylinux_2_${minor}_aarch64"); done
python3 -m pip install --quiet --no-compile --target site --only-binary :all: --python-version "$version" \
    "${platforms[@]}" wheel/*.whl

cd job
export PYTHONPATH=$scratch/site NUMBA_CACHE_DIR=$scratch/numba
streamdet=("${python[@]}" -m streamdet)
cat > streamdet.toml <<TOML
ingest = "ipc://in"
publish = "ipc://out"
metrics = "off"
state = "state"
TOML

step "fit, on $("${python[@]}" -c 'import platform; print(platform.machine())')"
"${streamdet[@]}" demo --write .
"${streamdet[@]}" fit healthy.csv -o pump.sdm

step "serve"
"${streamdet[@]}" serve pump.sdm --config streamdet.toml &
daemon=$!
trap 'kill $(jobs -p) 2> /dev/null || true' EXIT
"${streamdet[@]}" detect pump.sdm today.csv > offline.jsonl
"${streamdet[@]}" watch --config streamdet.toml --count "$(wc -l < offline.jsonl)" --for 20min \
    > live.jsonl 2> watch.log &
watcher=$!
until grep -qs '^watching' watch.log; do kill -0 "$daemon" "$watcher"; sleep 1; done

step "send"
"${streamdet[@]}" send today.csv --config streamdet.toml --wait 10min
wait "$watcher"
kill "$daemon"
wait "$daemon"
"${streamdet[@]}" events --config streamdet.toml > alarms.jsonl

step "decisions"
"${python[@]}" - <<'PYTHON'
import collections, json, platform
from streamdet import jit

files = ("offline", "live", "alarms")
offline, events, alarms = ([json.loads(line) for line in open(f"{name}.jsonl")] for name in files)
live = [event for event in events if event["event"] == "decision"]
raised = [alarm for alarm in alarms if alarm["state"] == "raised"]
counts = collections.Counter(event["decision"] for event in live)
assert platform.machine() == "aarch64" and jit.available()
assert [(e["end"], e["statistic"]) for e in live] == [(e["end"], e["statistic"]) for e in offline]
assert counts["H0"] and counts["H1"] and raised
print(f"aarch64, with numba: {dict(counts)}, equal to those of detect; alarms raised: {len(raised)}")
PYTHON
