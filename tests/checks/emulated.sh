#!/usr/bin/env bash
# `make test-arm` and `make test-windows`: another machine's own Python and wheels, under QEMU or Wine.
# emulated.sh arm|windows [ARGUMENTS OF python]; with none, it runs the kernels' tests and the main job.
# Needs micromamba, and Debian's qemu-user-static and libc6-arm64-cross, or its wine.
set -euo pipefail
cd "$(dirname "$0")/../.."
machine=$1 home=$PWD/runs/$1
shift

if [ "$machine" = arm ]; then
    conda=linux-aarch64 wheels=aarch64-manylinux_2_28 site=lib/python3.11/site-packages
    pinned=torch==2.9.1  # later wheels for Arm bring CUDA
    python() { qemu-aarch64-static -cpu neoverse-n1 -L /usr/aarch64-linux-gnu "$home/bin/python3.11" "$@"; }
else
    conda=win-64 wheels=x86_64-pc-windows-msvc site=Lib/site-packages
    pinned="torch==2.13.0 safetensors==0.4.3"  # later ones need a library that Wine 8 lacks
    export KMP_AFFINITY=disabled  # Wine lacks a call with which OpenMP maps the cores
    python() { WINEPREFIX=$home/wine WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase,msvcp140,vcruntime140,vcruntime140_1=n" wine "$home/python.exe" "$@" </dev/null 2>&1 | cat; }
fi

if [ ! -e "$home/ready" ]; then
    CONDA_OVERRIDE_GLIBC=2.28 micromamba create --yes --quiet --prefix "$home" --platform $conda --channel conda-forge python=3.11
    .venv/bin/python -m uv pip install --quiet --target "$home/$site" --python-platform $wheels --python-version 3.11 \
        --requirements pyproject.toml $pinned pytest
    [ "$machine" = arm ] || WINEPREFIX=$home/wine winecfg -v win10
    touch "$home/ready"
fi

if [ $# -gt 0 ]; then
    python "$@"
    exit
fi
out=runs/$machine/job
mkdir -p "$out"
python -m pytest -q tests/kernels/test_{kernels,inference,rows}.py tests/pretrain/test_optimizer.py -k "not missing_llvm"  # it starts a Python of its own
python -c "
import sys; sys.path.append('tests')
from pathlib import Path
from helpers.text import made_up_text
from helpers.labelled import as_conll, tagged
from elmo_cli import Elmo, Task
for _ in range(2):  # the second time replaces the first's folders
    elmo = Elmo.train(made_up_text(200).splitlines(), out='$out/model', steps=60, width=32, overwrite=True)
    Path('$out/train.conll').write_text(as_conll(tagged(40)))
    task = Task.fit('$out/model', '$out/train.conll', task='tag', out='$out/tagger', hidden=16, epochs=4, overwrite=True)
print(elmo.summary['backend'], elmo.summary['precision'], task.summary['score'], task.predict(['The cat sees a dog.'])[0]['tags'])
assert elmo.summary['backend'] == 'fused' and task.summary['score'] > 90
"
python -m elmo_cli embed "$out/model" "$out/train.conll" --format conll --out "$out/vectors.npy" --overwrite
