#!/usr/bin/env bash
# Trains the bundled `cotton` model. EDGECOUNT_DATA is the data folder of docs/development.md.
# To bundle the result, copy model.onnx to edgecount/models/cotton.onnx and weights.safetensors to
# export/edgecount_export/bundled/cotton.safetensors, then update the model card.
set -euo pipefail
recipes="$(dirname "$0")"
out="${1:-runs/cotton}"

# Without these, glibc returns each large tensor to the kernel, and the page faults slow every step.
export MALLOC_MMAP_THRESHOLD_=4000000000 MALLOC_TRIM_THRESHOLD_=4000000000

python "$recipes/render_negatives.py" "$out/negatives"
python -m edgecount train "$EDGECOUNT_DATA/cotton" --recipe "$recipes/cotton.yaml" --out "$out" \
    --negatives "$EDGECOUNT_DATA/pear/images/train" \
    --negatives "$EDGECOUNT_DATA/sugarcane/train/images" \
    --negatives "$out/negatives" "${@:2}"
