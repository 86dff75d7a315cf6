#!/usr/bin/env bash
# `make test-wheel`: install from a built wheel and from a git URL, away from the checkout, and use each.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
"${PYTHON:-python3}" "$root/.ci/environment.py" env
export PATH="$scratch/env/bin:$PATH"
python "$root/.ci/install.py"
pip wheel --quiet --no-deps --wheel-dir wheel "$root"
for _ in $(seq 20); do printf 'Jo B-PER\nran O\nhome O\n\n'; done > tags.conll
for source in wheel/*.whl "git+file://$root"; do
    pip uninstall --quiet --yes elmo-cli 2> /dev/null
    pip install --quiet "$source"
    ls env/lib/*/site-packages/elmo_cli/py.typed
    elmo train "$root/README.md" --out model --config tiny --steps 5 --overwrite
    elmo eval model "$root/README.md"
    elmo embed model "$root/README.md" --out vectors.npy --overwrite
    elmo fit model tags.conll --task tag --out tagger --epochs 1 --overwrite
    echo "Works from $source"
done
