"""Every figure of speed and size, beginning with those that have targets. About 25 minutes.

python -m benchmarks.speed [--alibi PYTHON] [--frouros PYTHON] [--only PART...] [--without-avx512]
"""

import argparse
import os
import subprocess
import sys

from benchmarks import commands, daemon, features, install, learning, library
from benchmarks.timing import table

# For numba, NumPy and OpenBLAS. Each reads its setting once, at import.
WITHOUT_AVX512 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
}


def _module(name, *arguments):
    print(f"\n{name} {' '.join(arguments)}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)


def targets():
    rows = (row for module in (library, commands, daemon, learning, install) for row in module.rows())
    table("Speed and size", ("What", "Against", "Target", "Measured"), rows)


def main():
    parts = {
        "targets": targets,
        "standard": library.standard,
        "sizes": library.sizes,
        "linearity": library.linearity,
        "peers": lambda: library.against_peers(options.alibi, options.frouros),
        "methods": library.methods,
        "shapes": library.shapes,
        "regimes": library.regimes,
        "features": features.main,
        "commands": commands.commands,
        "reading": lambda: _module("reading"),
        "daemon": lambda: _module("daemon"),
        "daemon-features": lambda: _module("daemon_features"),
        "learning": lambda: _module("learning", "--streams", "1000"),
        "lessons": lambda: _module("lessons"),
        "sources": lambda: _module("sources"),
        "programs": lambda: _module("programs"),
    }
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--alibi", metavar="PYTHON", help="an interpreter that has alibi-detect and torch")
    parser.add_argument("--frouros", metavar="PYTHON", help="an interpreter that has frouros")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--without-avx512", action="store_true", help="use at most AVX2, as edge devices do")
    options = parser.parse_args()
    if options.without_avx512:
        again = [argument for argument in sys.orig_argv if argument != "--without-avx512"]
        os.execve(sys.executable, again, os.environ | WITHOUT_AVX512)
    subprocess.run([sys.executable, "-m", "streamdet.engine.warm"], check=True)
    for name in options.only:
        parts[name]()


if __name__ == "__main__":
    main()
