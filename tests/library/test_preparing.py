"""`Head.prepare` and `Head.normalize`."""

import cv2
import numpy as np
import pytest
from PIL import Image

import boxsieve
from boxsieve import Head, InvalidInput

SIZE = (96, 128)
YOLO = Head("yolov8", input_size=SIZE)
NOISE = np.random.default_rng(0).integers(0, 256, (300, 500, 3), np.uint8)
UPRIGHT = NOISE[:96, :128]
GREY = UPRIGHT[..., 0]


@pytest.mark.parametrize(
    ("photo_size", "resized", "corner"),
    [((300, 500), (77, 128), (9, 0)), ((211, 97), (96, 44), (0, 42)), ((1, 500), (1, 128), (47, 0))],
)
def test_a_letterbox_is_opencvs(photo_size, resized, corner):
    photo, (top, left) = NOISE[: photo_size[0], : photo_size[1]], corner
    expected = np.full((*SIZE, 3), 114, np.uint8)
    expected[top : top + resized[0], left : left + resized[1]] = cv2.resize(photo, resized[::-1])
    prepared = YOLO.prepare(photo)
    assert prepared.dtype == np.uint8
    # OpenCV's own builds differ in a rounding.
    np.testing.assert_allclose(prepared, expected, atol=1)


@pytest.mark.parametrize("resize", ["letterbox", "top_left", "stretch"])
@pytest.mark.parametrize("photo_size", [(301, 517), (450, 123), (33, 41)])
def test_what_is_prepared_is_undone(resize, photo_size):
    """Green rises with x and blue with y, so each input pixel tells where in the photo it came from."""
    y, x = (np.mgrid[: photo_size[0], : photo_size[1]] + 0.5) / np.reshape(photo_size, (2, 1, 1))
    photo = np.rint(255 * np.dstack([0 * x, x, y])).astype(np.uint8)
    head = Head("rows", input_size=SIZE, resize=resize)
    prepared = head.prepare(photo)
    left = 8 if resize == "top_left" else 56
    corners = [left + 0.5, 40.5, left + 12.5, 60.5]
    found = boxsieve.postprocess(np.float32([[[*corners, 0.9, 0]]]), head, image_sizes=[photo_size])
    seen = [*prepared[40, left, 1:], *prepared[60, left + 12, 1:]]
    np.testing.assert_allclose(found[0].boxes[0] / (photo_size[::-1] * 2) * 255, seen, atol=1.1)


@pytest.mark.parametrize(("layout", "colour"), [("yolox", 114), ("rtmdet", 114), ("yunet", 0)])
def test_a_family_pads_in_its_own_colour(layout, colour):
    prepared = Head(layout, input_size=(128, 128)).prepare(UPRIGHT)
    np.testing.assert_array_equal(prepared[:96], UPRIGHT)
    assert np.unique(prepared[96:]).tolist() == [colour]


def test_a_file_is_turned_as_its_exif_says(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(UPRIGHT)).save(tmp_path / "turned.png", exif=exif)
    np.testing.assert_array_equal(YOLO.prepare(tmp_path / "turned.png"), UPRIGHT)
    assert boxsieve.open_photo(tmp_path / "turned.png").size == SIZE[::-1]


@pytest.mark.parametrize(
    ("image", "name"),
    [
        (Image.fromarray(GREY), "grey.png"),
        (Image.fromarray(GREY).convert("LA"), "grey_alpha.png"),
        (Image.fromarray(GREY).convert("P"), "palette.gif"),
        (Image.fromarray(GREY).convert("RGBA"), "opaque.png"),
        (Image.fromarray(GREY).convert("CMYK"), "print.tif"),
        (Image.fromarray(GREY * np.uint16(257)), "deep.png"),
    ],
)
def test_files_as_people_save_them(tmp_path, image, name):
    image.save(tmp_path / name)
    np.testing.assert_array_equal(YOLO.prepare(str(tmp_path / name)), np.dstack([GREY] * 3))


def test_black_ink_on_a_transparent_page_is_black_on_white():
    page = np.dstack([0 * UPRIGHT, GREY])
    np.testing.assert_array_equal(YOLO.prepare(page), YOLO.prepare(255 - GREY))


@pytest.mark.parametrize(
    ("head", "photo", "message"),
    [
        (Head("detr"), UPRIGHT, "input_size"),
        (Head("rows", input_size=SIZE, resize="unknown"), UPRIGHT, "resize"),
        (YOLO, UPRIGHT / 255, "uint8"),
        (YOLO, UPRIGHT.transpose(2, 0, 1), "uint8 array of grey, RGB or RGBA"),
        (YOLO, UPRIGHT[:0], "photo must be"),
    ],
)
def test_what_cannot_be_prepared_is_refused(head, photo, message):
    with pytest.raises(InvalidInput, match=message):
        head.prepare(photo)


@pytest.mark.parametrize(
    ("layout", "given", "expected"),
    [
        ("yolov8", {}, [1, 0.2, 0]),
        ("yolox", {}, [0, 51, 255]),
        ("blazeface", {}, [1, -0.6, -1]),
        ("detr", {}, [(1 - 0.485) / 0.229, (0.2 - 0.456) / 0.224, -0.406 / 0.225]),
        ("yolov8", {"channel_order": "bgr"}, [0, 0.2, 1]),
        ("rows", {"channel_order": "bgr", "mean": (0, 1, 5), "std": 2}, [0, 25, 125]),
    ],
)
def test_pixels_are_normalized_as_the_family_does(layout, given, expected):
    normalized = Head(layout, input_size=SIZE).normalize(np.uint8([[[255, 51, 0]]]), **given)
    assert normalized.dtype == np.float32
    np.testing.assert_allclose(normalized[0, 0], expected, atol=1e-6)


@pytest.mark.parametrize(
    "head", [Head("rtdetr"), Head("yolov5", resize="top_left"), Head("detr", activation="sigmoid")]
)
def test_pixels_are_not_guessed_where_families_share_a_layout(head):
    with pytest.raises(InvalidInput, match=r"channel_order.*std"):
        head.normalize(UPRIGHT)
