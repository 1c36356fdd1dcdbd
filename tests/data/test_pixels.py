"""Any file gives the picture that its maker meant."""

import numpy as np
import pillow_heif
import pytest
import tifffile
import torch
from imagecodecs import jpeg2k_encode, png_encode
from PIL import Image

import tta
from tests import networks
from tests.helpers import changed, compose, weights
from tta.data.images import Images, Resolution, pixel_range_of
from tta.data.pixels.decoding import read_image, read_size, verify_image
from tta.data.unlabelled import unlabelled_samples
from tta.runs import experiment
from tta.utils.errors import InputError

RAMP = np.tile(np.linspace(0, 1, 64), (48, 1))
COLOUR = np.dstack([RAMP, RAMP[:, ::-1], np.tile(np.linspace(0, 1, 48)[:, None], 64)])


def levels(picture, bits):
    return (picture * (2**bits - 1)).round().astype(np.uint8 if bits == 8 else np.uint16)


def assert_shows(pixels, picture, tolerance=1):
    expected = np.broadcast_to(np.atleast_3d(levels(picture, 8)), (*picture.shape[:2], 3))
    assert pixels.dtype == torch.uint8
    np.testing.assert_allclose(pixels.permute(1, 2, 0).int(), expected, atol=tolerance)


def pnm(path, values, largest=65535):
    header = f"P{6 if values.ndim == 3 else 5} 64 48 {largest}\n"
    path.write_bytes(header.encode() + values.astype(">u2").tobytes())


def tiff(path, values, **options):
    options = {"photometric": "rgb" if values.ndim == 3 else "minisblack"} | options
    tifffile.imwrite(path, values, **options)


WRITERS = {
    "png": lambda path, values: path.write_bytes(png_encode(values)),
    "jp2": lambda path, values: path.write_bytes(jpeg2k_encode(values)),
    "pnm": pnm,
    "tiff": tiff,
    "big-endian": lambda path, values: tiff(path, values, byteorder=">", bigtiff=True),
    "lzw tiles": lambda path, values: tiff(path, values, compression="lzw", tile=(16, 16)),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "image"


@pytest.mark.parametrize("picture", [RAMP, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("kind", WRITERS)
def test_a_camera_s_bits_in_a_16_bit_file(path, kind, bits, picture):
    WRITERS[kind](path, levels(picture, bits))
    verify_image(path)
    assert read_size(path) == (64, 48)
    assert_shows(read_image(path), picture)


@pytest.mark.parametrize("picture", [RAMP / 8, COLOUR / 8], ids=["grey", "colour"])
def test_a_file_that_declares_its_depth_is_believed_however_dark(path, picture):
    pnm(path, levels(picture, 12), largest=4095)
    assert_shows(read_image(path), picture)


@pytest.mark.parametrize(
    ("values", "picture"),
    [
        (RAMP.astype("f4"), RAMP),
        (COLOUR.astype("f2"), COLOUR),
        (RAMP / 2, RAMP / 2),
        ((RAMP * 3000 - 1000).astype("i2"), RAMP),
        ((RAMP * 40 + 5.5).astype("f4"), RAMP),
        ((RAMP * 900 + 7400).astype("u2"), RAMP),
        (levels(RAMP / 2 + 0.25, 12).astype("f4"), RAMP / 2 + 0.25),
        ((RAMP * 2**30).astype("u4"), RAMP),
        (np.where(RAMP == 0, np.nan, RAMP), RAMP),
    ],
)
def test_floats_signed_and_thermal_values(path, values, picture):
    tiff(path, values)
    assert_shows(read_image(path), picture)


@pytest.mark.parametrize("bits", [8, 12])
def test_tiff_s_polarity_planes_and_further_bands(path, bits):
    tiff(path, levels(RAMP, bits), photometric="miniswhite")
    assert_shows(read_image(path), 1 - RAMP)
    tiff(path, levels(COLOUR, bits).transpose(2, 0, 1), planarconfig="separate")
    assert_shows(read_image(path), COLOUR)
    with_infrared = levels(np.dstack([COLOUR, RAMP]), bits)
    tiff(path, with_infrared, extrasamples=["unspecified"])
    assert_shows(read_image(path), COLOUR)
    tiff(path, with_infrared, photometric="minisblack", planarconfig="contig")
    with pytest.raises(InputError, match="4 bands"):
        read_image(path)


def test_a_tiff_s_value_for_missing_data_sets_no_range(path):
    tiff(path, np.where(RAMP == 0, -9999, RAMP), extratags=[(42113, "s", 0, "-9999")])
    assert_shows(read_image(path), RAMP)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_deep_images_turn_as_pillow_turns_plain_ones(tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    grey = COLOUR.mean(2) * RAMP
    Image.fromarray(levels(grey, 8)).save(tmp_path / "plain.png", exif=exif)
    expected = read_image(tmp_path / "plain.png")
    for name in ("deep.png", "deep.tif"):
        Image.fromarray(levels(grey, 16)).save(tmp_path / name, exif=exif)
        torch.testing.assert_close(read_image(tmp_path / name), expected, atol=1, rtol=0)
        assert read_size(tmp_path / name) == (expected.shape[2], expected.shape[1])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *[(kind, {}) for kind in ("GIF", "PPM", "BMP", "JPEG2000", "TIFF")],
        ("AVIF", {"quality": 100}),
        ("TIFF", {"compression": "jpeg"}),
        ("MPO", {"save_all": True, "append_images": [Image.new("RGB", (8, 8))]}),
    ],
)
def test_formats(path, kind, options):
    Image.fromarray(levels(RAMP, 8)).convert("RGB").save(path, kind, **options)
    assert_shows(read_image(path), RAMP, tolerance=4)


def test_a_phone_s_heic_is_upright_and_pillow_is_left_as_it_was(path):
    exif = Image.Exif()
    exif[274] = 6
    photo = pillow_heif.from_pillow(Image.fromarray(levels(RAMP, 8)).convert("RGB"))
    photo.save(path, quality=100, exif=exif.tobytes())
    assert read_size(path) == (48, 64)
    assert_shows(read_image(path), np.rot90(RAMP, -1), tolerance=4)
    assert "HEIF" not in Image.OPEN


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize(("ink", "picture"), [(0, 1 - RAMP), (1, RAMP)], ids=["black", "white"])
def test_ink_on_a_transparent_page_shows(path, ink, picture, bits):
    for channels in (1, 3):
        values = levels(np.dstack([np.full((48, 64, channels), ink), RAMP]), bits)
        path.write_bytes(png_encode(values))
        assert_shows(read_image(path), picture)
    premultiplied = levels(np.dstack([ink * RAMP] * 3 + [RAMP]), bits)
    tiff(path, premultiplied, extrasamples=["assocalpha"])
    assert_shows(read_image(path), picture)


def test_a_palette_s_transparent_colour_and_an_unused_fourth_byte(path):
    Image.fromarray(levels(RAMP, 8)).convert("P").save(path, "PNG", transparency=0)
    assert_shows(read_image(path), np.where(RAMP == 0, 1, RAMP))
    Image.fromarray(levels(np.dstack([COLOUR, 0 * RAMP]), 8)).save(path, "PNG")
    assert_shows(read_image(path), COLOUR)


def test_every_page_is_an_image_and_a_thumbnail_is_none(tmp_path):
    pages = [RAMP, 1 - RAMP, RAMP / 4]
    with tifffile.TiffWriter(tmp_path / "stack.tif") as file:
        for page in pages:
            file.write(levels(page, 12))
            file.write(levels(page, 12)[::4, ::4], subfiletype=1)
    samples, _ = unlabelled_samples(tmp_path, "images")
    assert [sample.name for sample in samples] == ["stack.tif#1", "stack.tif#2", "stack.tif#3"]
    for image, page in zip(Images(samples, Resolution(48)), pages, strict=True):
        assert_shows(image, page)
    with pytest.raises(InputError, match="has 3 pages"):
        verify_image(tmp_path / "stack.tif")


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP"])
def test_an_animation_is_refused(path, kind):
    first, second = (Image.fromarray(levels(frame, 8)) for frame in (RAMP, 1 - RAMP))
    first.save(path, kind, save_all=True, append_images=[second])
    with pytest.raises(InputError, match="is an animation"):
        read_image(path)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_damaged_file_is_named(path, kind):
    WRITERS[kind](path, levels(COLOUR, 12))
    whole, random = path.read_bytes(), np.random.default_rng(0)
    for length in (0, 3, 9, 40, len(whole) // 2):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=path.name):
            read_image(path)
    for position in random.integers(200, size=30):
        path.write_bytes(whole[:position] + b"\x7f" + whole[position + 1 :])
        try:
            assert read_image(path).dtype == torch.uint8
        except InputError as error:
            assert path.name in str(error)


@pytest.fixture
def camera(tmp_path):
    """Dark 12-bit frames and one bright one, with 8-bit copies."""
    pictures = [COLOUR * share for share in (0.05, 0.1, 0.2, 1)]
    for folder, bits in (("deep", 12), ("plain", 8)):
        (tmp_path / folder).mkdir()
        for number, picture in enumerate(pictures):
            values = levels(levels(picture, 8) / 255, bits)
            (tmp_path / folder / f"{number}.png").write_bytes(png_encode(values))
    return pictures


def test_one_range_holds_for_a_set_and_can_be_given(camera, tmp_path):
    samples, _ = unlabelled_samples(tmp_path / "deep", "images")
    assert_shows(Images(samples, Resolution(48))[0], camera[0])
    given = pixel_range_of(samples, (0, 819))
    assert_shows(Images(samples, Resolution(48), pixel_range=given)[2], COLOUR, tolerance=3)


def test_the_command_line_records_the_range(camera, tmp_path):
    networks.vit(tmp_path / "model")

    def run(name, folder, *more):
        options = "architecture=transformers_classifier", f"checkpoint={tmp_path / 'model'}"
        options += "dataset=folder", f"dataset.images={tmp_path / folder}", "method=source"
        result = experiment.run(compose(*options, "logger=none", *more), tmp_path / name)
        return result["pixel_range"], (tmp_path / name / "predictions.csv").read_text()

    nothing, expected = run("a", "plain")
    assert nothing == {} and run("b", "deep") == ({"uint16": (0, 4095)}, expected)
    given, predictions = run("c", "deep", "dataset.pixel_range=[0,65535]")
    assert given == {"uint16": (0, 65535)} and predictions != expected
    with pytest.raises(InputError, match="black must be less than white"):
        run("d", "deep", "dataset.pixel_range=[9,1]")


def test_python_reads_deep_files_arrays_and_tensors_alike(camera, tmp_path):
    model = networks.plain_classifier()

    def adapt(images, **more):
        return tta.adapt(model, images, "norm", preprocess=networks.PREPROCESS, guard="off", **more)

    expected = weights(adapt(tmp_path / "plain"))
    arrays = [levels(levels(picture, 8) / 255, 12) for picture in camera]
    tensors = torch.from_numpy(np.stack(arrays)).permute(0, 3, 1, 2)
    for images in (tmp_path / "deep", arrays, tensors):
        adapted = adapt(images)
        assert not changed(expected, weights(adapted))
        assert tta.report_of(adapted).pixel_range == {"uint16": (0, 4095)}
    for seed in range(3):
        one = adapt(tmp_path / "deep", budget=1, seed=seed)
        assert tta.report_of(one).pixel_range == {"uint16": (0, 4095)}
    assert not changed(expected, weights(adapt(tensors.float(), pixel_range=(0, 4095))))


def test_a_stream_remembers_its_range(camera):
    def stream():
        return tta.Online(model, "source", preprocess=networks.PREPROCESS)

    model, first, second = networks.plain_classifier(), camera[3], camera[0]
    deep, restored = stream(), stream()
    deep([levels(first, 12)])
    restored.load_state_dict(deep.state_dict())
    dark = levels(second, 8)
    assert restored([levels(dark / 255, 12)]).equal(stream()([dark]))


@pytest.mark.parametrize(
    ("values", "marker", "shown"), [(levels(RAMP, 12), 65535, 1), (RAMP.astype("f4"), -9999, 0)]
)
def test_a_dead_pixel_or_a_marker_sets_no_range(path, values, marker, shown):
    values, picture = values.copy(), RAMP.copy()
    values[3, 3], picture[3, 3] = marker, shown
    tiff(path, values)
    assert_shows(read_image(path), picture)


def test_alpha_has_its_camera_s_depth_too(path):
    path.write_bytes(png_encode(levels(np.dstack([COLOUR, RAMP > 0]), 12)))
    assert_shows(read_image(path), np.where(RAMP[..., None] > 0, COLOUR, 1))


def test_an_imagej_stack_without_pages_is_refused(path):
    tifffile.imwrite(path, levels(np.stack([RAMP] * 5), 8), imagej=True, truncate=True)
    with pytest.raises(InputError, match="ImageJ stack"):
        read_image(path)
