#!/bin/bash
# Tries streamdet on aarch64 under emulation, with Debian's arm64 Python and PyPI's aarch64 wheels: the tests of
# `make test-serving`, and then `fit` and `detect` in a full install. It needs Debian 13 or later with
# qemu-user-static, and no root: all that it fetches is unpacked into the scratch folder.
#
#   deploy/try-aarch64.sh SCRATCH_FOLDER [PYTEST_OPTION...]
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${1:?give a scratch folder with 3 GB free}"
cd "$1"
scratch=$PWD
make -s -C "$checkout" .venv/installed-dev
host=$checkout/.venv/bin/python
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

platforms=(--platform manylinux2014_aarch64)
for minor in $(seq 17 "$glibc"); do platforms+=(--platform "manylinux_2_${minor}_aarch64"); done
rm -rf source venvs job
mkdir -p source/deploy job
cp -r "$checkout"/{pyproject.toml,README.md,LICENSE,streamdet,plugins} source
cp -r "$checkout/deploy/serving" source/deploy

# The host's pip fills the environment, as it would take minutes under the emulator.
make_venv() {
    local venv=$scratch/venvs/$1 site=$scratch/venvs/$1/lib/python$version/site-packages
    (cd source && "$host" -m pip install --quiet --target "$site" --only-binary :all: \
        --python-version "$version" "${platforms[@]}" "$2")
    mv "$site/bin" "$venv"
    echo "home = $scratch/root/usr/bin" > "$venv/pyvenv.cfg"
    # With its own path as argv[0], it is also the Python that child processes are started with.
    cat > "$venv/bin/python" <<SH
#!/bin/sh
exec qemu-aarch64-static -L "$scratch/root" -0 "$venv/bin/python" "$scratch/root/usr/bin/python3" "\$@"
SH
    chmod +x "$venv/bin/python"
}

step "the installs"
make_venv serving './deploy/serving[numba,mqtt,http]'
make_venv serving-without-numba './deploy/serving[mqtt,http]'
make_venv full .
du -sm venvs/*

step "serving, with and without numba"
(cd "$checkout" && STREAMDET_VENVS=$scratch/venvs STREAMDET_MACHINE=aarch64 STREAMDET_PATIENCE=1800 \
    "$host" -m pytest --verbose tests/deploy/serving_install.py "${@:2}")

step "fit and detect"
cd job
export STREAMDET_NUMBA=0 # The machine code has been tried above, and would be compiled again.
full=$scratch/venvs/full/bin/python
"$full" -m streamdet demo --write .
"$full" -m streamdet fit healthy.csv -o pump.sdm
"$full" -m streamdet detect pump.sdm today.csv > decisions.jsonl
grep -c '"H0"' decisions.jsonl
grep -c '"H1"' decisions.jsonl
"$full" - <<'PYTHON'
import numpy as np
from streamdet.fitting.programs import robust_detector

one = np.ones(1)
assert round(robust_detector(np.zeros((1, 2)), one, np.array([[0.0, 1.0]]), one, (0.1, 0.1)).risk, 4) == 1.2
PYTHON
step "passed"
