"""Trains and exports the peers' networks on the cotton photos, for `video_speed.py`. It takes about an hour.

pip install nncf
[EPOCHS=60] EDGECOUNT_DATA=FOLDER python benchmarks/peer_models.py OUT [NAME...]
"""

import os
import sys
from pathlib import Path

import peers  # noqa: F401 (keeps Ultralytics offline)
from ultralytics import YOLO

os.environ["NNCF_CI"] = "1"  # no telemetry
NAMES = ("yolov8n", "yolo26n")
SIDE_PX = 416
RECTANGLE = (256, SIDE_PX)
"""The least that holds a 16:9 frame."""
EPOCHS = int(os.environ.get("EPOCHS", "60"))


def prepare(out, name):
    description = out / f"{name}-data.yaml"
    cotton = Path(os.environ["EDGECOUNT_DATA"]).absolute() / "cotton"
    description.write_text(f"path: {cotton}\ntrain: train/images\nval: valid/images\nnames: [boll]\n")
    weights = out / name / "weights/last.pt"
    if not weights.exists():
        settings = {"epochs": EPOCHS, "imgsz": SIDE_PX, "cache": "ram", "val": False, "plots": False, "nbs": 16}
        YOLO(f"{name}.yaml").train(data=description, project=out, name=name, device="cpu", **settings)
    model = YOLO(weights)
    scores = model.val(data=description, project=out, imgsz=SIDE_PX, plots=False)
    (out / name / "ap50.txt").write_text(f"{100 * scores.box.map50:.1f}")
    model.export(format="onnx", imgsz=RECTANGLE)
    model.export(format="openvino", imgsz=RECTANGLE, int8=True, data=description, split="train", fraction=0.5)


if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    for chosen in sys.argv[2:] or NAMES:
        prepare(folder, chosen)
