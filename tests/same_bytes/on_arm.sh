#!/usr/bin/env bash
# Trains the short runs on an emulated ARM core, and compares them with the stored hashes.
# Usage: on_arm.sh SCRATCH_FOLDER. It needs Debian 12 with qemu-user and gcc-aarch64-linux-gnu.
set -euo pipefail
project=$(cd "$(dirname "$0")/../.." && pwd)
mkdir -p "${1:?give a scratch folder}" && cd "$1"

if [[ ! -e ready ]]; then
    # Debian's Python for ARM, fetched with package lists of its own so that the system's stay as they are.
    mkdir -p lists/partial
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::State::Lists=$PWD/lists"
        -o "Dir::Cache=$PWD" -o Dir::State::status=/dev/null -o APT::Sandbox::User="$(id -un)")
    "${apt[@]}" update
    "${apt[@]}" download python3.11-minimal libpython3.11-{minimal,stdlib} libc6 libgcc-s1 libstdc++6 \
        libbz2-1.0 libcrypt1 libexpat1 libffi8 liblzma5 libsqlite3-0 libssl3 libuuid1 zlib1g
    for package in *.deb; do dpkg-deb --extract "$package" root; done
    # Later wheels of PyTorch for ARM need several GB of CUDA libraries.
    python3 -m pip install --quiet --no-compile --target site --only-binary :all: --python-version 3.11 \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 --no-deps torch==2.10.0 \
        $(grep -E '^(numpy|safetensors|cloudpickle|filelock|lazy-loader|loky|psutil|threadpoolctl|tqdm)==' \
            "$project/requirements.txt") typing_extensions packaging sympy mpmath networkx jinja2 markupsafe fsspec
    # The one function that groklab needs and that version lacks. It only names the CPU.
    echo 'def get_capabilities(): return {}' >> site/torch/cpu/__init__.py
    touch ready
fi

CC=aarch64-linux-gnu-gcc OMP_NUM_THREADS=1 XDG_CACHE_HOME=$PWD/cache PYTHONDONTWRITEBYTECODE= \
    PYTHONPYCACHEPREFIX=$PWD/bytecode PYTHONHOME=$PWD/root/usr PYTHONPATH=$PWD/site:$project \
    qemu-aarch64 -cpu neoverse-n1 -L root root/usr/bin/python3.11 "$project/tests/same_bytes/short_runs.py"
