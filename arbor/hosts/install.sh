#!/bin/sh
# Installs Arbor on a host, in a virtual environment of its own. $1 is the folder that home sent.
# It needs no root, and changes nothing outside ~/arbor-host but the installer's own caches.
set -eu
cd "$1"
top=$HOME/arbor-host
target=$top/versions/$(cat digest)
wanted=$(cat wanted)
version=$(cat python)

fail() {
    echo "$1" >&2
    exit 1
}

[ "$(uname -s)" = Linux ] || fail "It runs $(uname -s), and a host must run Linux."
command -v git > /dev/null || fail "It has no git. Install it, as with: sudo apt-get install git"

(umask 077 && mkdir -p "$top/versions")
if command -v flock > /dev/null; then
    exec 9> "$top/versions/lock"
    flock 9
fi
[ ! -e "$target/installed" ] || exit 0

# sshd gives a bare PATH.
login_path=$("${SHELL:-sh}" -l -c 'printenv PATH' < /dev/null 2> /dev/null 9>&- | tail -n 1)
PATH=${login_path:-$PATH}:$PATH:$HOME/.local/bin:$top/uv/bin:/opt/conda/bin
for conda in miniforge3 miniconda3 anaconda3; do
    PATH=$PATH:$HOME/$conda/bin
done

with_own_python() {
    supported='import ensurepip, sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))'
    for python in "python$version" python3 python3.14 python3.13 python3.12 python3.11; do
        if "$python" -c "$supported" 2> /dev/null; then
            "$python" -m venv "$target"
            return
        fi
    done
    return 1
}

get_uv() {
    python3 -m pip install --quiet --target "$top/uv" --upgrade uv ||
        { python3 -m venv "$top/uv" && "$top/uv/bin/pip" install --quiet uv; }
}

# uv fetches a Python only if the host has none that will do.
with_uv() {
    for python in "$version" '>=3.11,<3.15'; do
        if uv venv --quiet --no-project --no-python-downloads --python "$python" "$target" 2> /dev/null; then
            return
        fi
    done
    uv venv --quiet --no-project --python "$version" "$target"
}

rm -rf "$target"
if ! command -v uv > /dev/null && with_own_python; then
    install() { "$target/bin/python" -m pip install --quiet --disable-pip-version-check "$@"; }
else
    rm -rf "$target"
    command -v uv > /dev/null || get_uv >&2 ||
        fail "It has no Python from 3.11 to 3.14 that can make a virtual environment. Install uv there, or python3-venv."
    with_uv
    install() { uv pip install --quiet --compile-bytecode --python "$target/bin/python" "$@"; }
fi

if ! install --constraint pins.txt "$wanted" 2> refusal; then
    install "$wanted"
    echo "arbor: The host's $("$target/bin/python" -V) could not get the versions of Arbor's" \
        "dependencies that you have, so it has others. Its installer said:" \
        "$(tr -s '\n ' ' ' < refusal | cut -c 1-300)"
fi
"$target/bin/python" -I -c 'import arbor.hosts.machine'
touch "$target/installed"
