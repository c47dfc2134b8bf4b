#!/bin/sh
# Print the path of a Python interpreter of the requested version, downloading it with uv if needed.
#
#   tools/find_python.sh MAJOR.MINOR
set -eu
version=$1

# A pyenv shim is on PATH even when it cannot run, so try each selection that may enable it.
# Debian packages ensurepip separately, and `python -m venv` fails without it.
for pyenv_version in "$version" system; do
    PYENV_VERSION=$pyenv_version "python$version" \
        -c 'import ensurepip, sys; print(sys.executable)' 2>/dev/null && exit
done

if ! command -v uv >/dev/null; then
    echo "Python $version with venv was not found; install it, or install uv" \
        "(pipx install uv) to have it downloaded, and rerun" >&2
    exit 1
fi
uv python install --no-bin "$version" >&2
uv python find --system --managed-python "$version"
