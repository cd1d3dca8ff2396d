#!/usr/bin/env bash
# Trains the bundled models. EDGECOUNT_DATA is the data folder of docs/development.md. Run it again to carry on.
# To bundle one, copy its model.onnx to edgecount/models/NAME.onnx and its weights.safetensors to
# export/edgecount_export/bundled/NAME.safetensors, then update its model card. cotton-int8.onnx goes beside
# cotton.onnx, and must be made from it.
set -euo pipefail
recipes="$(dirname "$0")"
out="${1:-runs/bundled}"

train() {
    local resume=()
    [[ ! -e "$out/$1/checkpoint.safetensors" ]] || resume=(--resume)
    python -m edgecount train "$EDGECOUNT_DATA/cotton" --recipe "$recipes/$1.yaml" --out "$out/$1" \
        --negatives "$EDGECOUNT_DATA/pear/images/train" \
        --negatives "$EDGECOUNT_DATA/sugarcane/train/images" \
        --negatives "$out/negatives" "${resume[@]}" "${@:2}"
}

python "$recipes/render_negatives.py" "$out/negatives"
train first-stage
train cotton --weights "$out/first-stage/weights.safetensors"
[[ -e "$out/cotton-int8.onnx" ]] ||
    python -m edgecount export "$out/cotton/model.onnx" --int8 "$EDGECOUNT_DATA/cotton/train/images" --out "$out/cotton-int8.onnx"
train cotton-dcn --teacher "$out/first-stage/weights.safetensors"
