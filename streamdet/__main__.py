"""`python -m streamdet` is the `streamdet` command."""

from streamdet.cli import main

if __name__ == "__main__":
    main()
