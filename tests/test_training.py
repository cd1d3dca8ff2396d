import shutil
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import torch
from torchvision.ops import box_iou, nms

from edgecount import Detector, EdgecountError
from edgecount.detection.processing import NMS_IOU, letterbox, select_boxes
from edgecount.types import Size
from edgecount_export import onnx_export
from edgecount_export.augment import Sampler
from edgecount_export.dataset import hold_out, load_dataset
from edgecount_export.inference import detect
from edgecount_export.losses import WiseIoU
from edgecount_export.recipe import Recipe
from edgecount_export.training import train
from edgecount_export.weights import BUNDLED_COTTON, load_weights, read_tensors

COLOURS = [(255, 255, 255), (0, 0, 255)]
QUICK = Recipe(size=64, epochs=3, batch=8, pretrained=False)


@pytest.fixture(scope="module")
def discs(tmp_path_factory):
    """White and red discs on dark noise."""
    root, rng = tmp_path_factory.mktemp("discs"), np.random.default_rng(0)
    for split, count in (("train", 54), ("val", 10)):
        for kind in ("images", "labels"):
            (root / split / kind).mkdir(parents=True)
        for index in range(count):
            image, rows = rng.integers(0, 70, (96, 128, 3), np.uint8), []
            for left in (0, 64):
                x, y, radius, label = rng.integers((left + 17, 17, 9, 0), (left + 47, 79, 16, 2)).tolist()
                cv2.circle(image, (x, y), radius, COLOURS[label], -1)
                rows.append(
                    f"{label} {(x + 0.5) / 128} {(y + 0.5) / 96} {(2 * radius + 1) / 128} {(2 * radius + 1) / 96}\n"
                )
            cv2.imwrite(str(root / split / "images" / f"{index}.png"), image)
            (root / split / "labels" / f"{index}.txt").write_text("".join(rows))
    (root / "data.yaml").write_text("train: train/images\nval: val/images\nnames: [white, red]\n")
    return root


def test_photos_to_a_model_that_finds_them(cli, discs):
    result = cli.json("train", discs, "--out", "run", "--size", 128, "--epochs", 40, "--batch", 8, "--no-pretrained")
    assert result["validation"]["ap50"] > 0.8
    counted = cli.json("count", discs / "val/images", "--model", "run/model.onnx")
    assert counted["count"] == pytest.approx(20, abs=4)
    assert {box[5] for image in counted["images"] for box in image["boxes"]} == {0, 1}
    assert "earlier training run" in cli.error("train", discs, "--out", "run")


def test_a_resumed_run_equals_an_unbroken_one(discs):
    def interrupt(done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    train(discs, "whole", QUICK)
    with pytest.raises(KeyboardInterrupt):
        train(discs, "broken", QUICK, on_step=interrupt)
    with pytest.raises(EdgecountError, match="other photos or settings"):
        train(discs, "broken", Recipe(size=96), resume=True)
    train(discs, "broken", QUICK, resume=True)
    whole, resumed = (read_tensors(Path(run, "checkpoint.safetensors"))[0] for run in ("whole", "broken"))
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)


@pytest.mark.parametrize("mosaic", [True, False])
def test_labels_follow_the_pixels_through_augmentation(discs, mosaic):
    photos, rng, inside, bright = load_dataset(discs).train, np.random.default_rng(0), 0, 0
    sampler = Sampler(photos, [], 128, 96)
    for photo in photos:
        image, labels = sampler.sample(photo, rng, mosaic=mosaic)
        lit, boxed = image.max(-1) > 170, np.zeros((96, 96), bool)
        for x1, y1, x2, y2, _ in labels.round().astype(int):
            boxed[y1:y2, x1:x2] = True
            assert image[(y1 + y2) // 2, (x1 + x2) // 2].max() > 120
        inside, bright = inside + (lit & boxed).sum(), bright + lit.sum()
    assert inside > 0.9 * bright


def test_held_out_photos_are_not_trained_on(discs):
    photos = load_dataset(discs).train
    kept, held = hold_out(photos, 0.1, 0)
    assert (len(held), set(kept) | set(held), set(kept) & set(held)) == (6, set(photos), set())


@pytest.mark.parametrize(
    ("row", "cause"),
    [("0 0.5 0.5 0.1", "five numbers"), ("7 0.5 0.5 0.1 0.1", "class 7"), ("0 50 50 9 9", "from 0 to 1")],
)
def test_a_bad_label_is_named_by_file_and_line(discs, row, cause):
    shutil.copytree(discs, "set")
    Path("set/train/labels/3.txt").write_text(f"0 0.5 0.5 0.1 0.1\n\n{row}\n")
    with pytest.raises(EdgecountError, match=f"3.txt, line 3: .*{cause}"):
        load_dataset("set")


def test_wise_iou_follows_the_papers_equations():
    # IoU 1/7; centres sqrt(2) apart in a 3 x 3 hull; the running mean starts at 1.
    loss = WiseIoU().eval()(torch.tensor([[0.0, 0, 2, 2]]), torch.tensor([[1.0, 1, 3, 3]]))
    beta = 6 / 7
    assert loss.item() == pytest.approx(beta / (3 * 1.9 ** (beta - 3)) * np.exp(2 / 18) * 6 / 7)


@pytest.mark.parametrize("seed", range(5))
def test_nms_equals_torchvisions(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 200, (300, 2))
    rows = np.column_stack([corners, corners + rng.uniform(25, 30, (300, 2)), rng.uniform(0.1, 1, 300), np.zeros(300)])
    wanted = nms(torch.from_numpy(rows[:, :4]), torch.from_numpy(rows[:, 4]), NMS_IOU).numpy()
    assert select_boxes(rows, 0.1, Size(256, 256), Size(512, 512)).boxes == pytest.approx(2 * rows[wanted, :4])


def test_a_box_around_two_found_objects_is_not_a_third():
    rows = np.array([[0, 0, 100, 40, 0.6, 0], [0, 0, 40, 40, 0.5, 0], [60, 0, 100, 40, 0.5, 0]])
    assert select_boxes(rows, 0.1, Size(256, 256), Size(256, 256)).scores.tolist() == [0.5, 0.5]
    assert len(select_boxes(rows[:2], 0.1, Size(256, 256), Size(256, 256))) == 2


def test_wide_and_tall_pictures_are_not_padded_to_a_square():
    for size, shape in ((Size(1280, 720), (288, 512, 3)), (Size(1000, 3000), (512, 192, 3))):
        assert letterbox(np.zeros((size.height, size.width, 3), np.uint8), size.fit(512)).shape == shape


@pytest.fixture(scope="module")
def exported(cli, tmp_path_factory):
    return cli.json("export", BUNDLED_COTTON, "--out", tmp_path_factory.mktemp("export"))["model"]


def test_the_graph_is_fused_and_follows_the_format(exported):
    model = onnx.load(exported)
    onnx.checker.check_model(model, full_check=True)
    operators = [node.op_type for node in model.graph.node]
    assert "BatchNormalization" not in operators and operators.count("TopK") == 1
    convolutions = sum(isinstance(module, torch.nn.Conv2d) for module in load_weights(BUNDLED_COTTON)[0].modules())
    assert operators.count("Conv") == convolutions - 6  # one less for each re-parameterised block
    assert [node.op_type for node in model.graph.node if "pixels" in node.input] == ["Cast"]
    assert {entry.key for entry in model.metadata_props} == {"edgecount.model", "names", "size", "threshold"}
    assert b"site-packages" not in Path(exported).read_bytes()


@pytest.mark.parametrize("backend", ["auto", "onnxruntime"])
@pytest.mark.parametrize("tall", [False, True])
def test_each_runtime_and_the_bundled_file_agree_with_pytorch(exported, clip, backend, tall):
    image = clip.views[40].image[:, 200:430] if tall else clip.views[40].image
    network, info = load_weights(BUNDLED_COTTON)
    wanted = detect(network, image, info.size, 0.4)
    assert len(wanted) >= 3
    for model in (exported, "cotton"):
        got = Detector(model, backend).detect(image, 0.3)
        iou, nearest = box_iou(torch.from_numpy(wanted.boxes), torch.from_numpy(got.boxes)).max(1)
        assert iou.min() > 0.85  # bfloat16 may let a neighbouring cell win
        assert got.scores[nearest.numpy()] == pytest.approx(wanted.scores, abs=0.04)


def test_export_refuses_a_graph_that_differs(monkeypatch):
    def badly_fused(network, fuse=onnx_export.fused):
        network = fuse(network)
        network.heads[0][1].bias.data[0] += 0.1
        return network

    monkeypatch.setattr(onnx_export, "fused", badly_fused)
    with pytest.raises(EdgecountError, match="differ from PyTorch"):
        onnx_export.export_model(BUNDLED_COTTON, "model.onnx")
    assert not list(Path().iterdir())


def test_a_pickle_is_not_opened(cli):
    torch.save({}, "best.pt")
    assert "not a safetensors file" in cli.error("export", "best.pt")


@pytest.mark.parametrize("backend", ["auto", "onnxruntime"])
@pytest.mark.parametrize(
    ("metadata", "cause"),
    [({}, "not an edgecount model"), ({"edgecount.model": "2"}, "Upgrade"), ({"edgecount.model": "1"}, "damaged")],
)
def test_other_onnx_files_are_refused(exported, backend, metadata, cause):
    model = onnx.load(exported)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, "other.onnx")
    with pytest.raises(EdgecountError, match=cause):
        Detector("other.onnx", backend)
