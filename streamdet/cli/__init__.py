"""The `streamdet` command. Each public module here is one subcommand, defined by its `command` function."""

import importlib
import io
import os
import pkgutil
import sys
from typing import Annotated

import typer

from streamdet.errors import StreamdetError


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"streamdet {version('streamdet')}")
        raise typer.Exit


def _application() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

    @app.callback()
    def _root(
        version: Annotated[
            bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
        ] = False,
    ) -> None:
        """Detect changes in sensor streams, at the false-alarm rate that you ask for."""

    names = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    # Building a command's options takes time and memory, so the others are left out when one is named.
    if len(sys.argv) > 1 and sys.argv[1] in names:
        names = [sys.argv[1]]
    for name in names:
        app.command(name)(importlib.import_module(f"{__name__}.{name}").command)
    return app


def main() -> None:
    """Run the command line; an error that the user can mend ends it with a message and status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A channel's name may not fit the locale.
    # BLAS threads spin while they wait for work, which is a fifth of a short command's CPU time.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    try:
        _application()(prog_name="streamdet")
    except BrokenPipeError:
        # Python flushes stdout at exit, which would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except StreamdetError as error:
        sys.exit(f"streamdet: {error}")
    except MemoryError:
        remedy = "take a part, with --since, --until or --columns"
        sys.exit(f"streamdet: there is not enough memory for this: {remedy}")
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        sys.exit(
            f"streamdet: this needs the package {package}, which an install that only serves lacks: "
            f"run `{sys.executable} -m pip install .` in streamdet's checkout"
        )
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        sys.exit(f"streamdet: {cause}")
