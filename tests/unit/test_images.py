"""Fitting an image to a model's limits."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import ExifTags, Image

from sessiond.core.attachments import Attachment
from sessiond.prompt import images
from tests.support.pictures import claiming, damaged, noise, opened, saved

RED, BLUE = (255, 0, 0), (0, 0, 255)


def fit(data, kind="png", px=100, size=10**6):
    return images.fit(Attachment(f"image/{kind}", data, "a"), px, size)


def halves(mode, left, right):
    image = Image.new(mode, (400, 200), left)
    image.paste(Image.new(mode, (200, 200), right), (200, 0))
    return image


def colours(fitted, mode="RGB"):
    """Near its top left corner, and near its bottom right one."""
    image = opened(fitted.image.data).convert(mode)
    return [*image.getpixel((5, 5)), *image.getpixel((image.width - 5, image.height - 5))]


@pytest.mark.parametrize("kind", ["png", "jpeg", "gif", "webp"])
def test_only_an_image_past_a_limit_changes_and_always_in_the_same_way(kind):
    data = saved(halves("RGB", RED, BLUE), kind)
    assert fit(data, kind, px=400, size=len(data)).image.data == data
    fitted = fit(data, kind)
    image = opened(fitted.image.data)
    assert (image.size, image.get_format_mimetype()) == ((100, 50), fitted.image.media_type)
    assert colours(fitted) == pytest.approx([*RED, *BLUE], abs=8)
    assert fitted == fit(data, kind) and not fitted.lost_frames


def test_too_many_bytes_are_recompressed_first_and_scaled_only_then():
    data = saved(noise((300, 300)))
    assert opened(fit(data, px=None, size=100_000).image.data).size == (300, 300)
    for given in (data, saved(noise((300, 300), "RGBA"))):
        small = fit(given, px=None, size=9000).image.data
        assert 3000 < len(small) <= 9000 and opened(small).mode == opened(given).mode
    with pytest.raises(images.ImageTooLarge):
        fit(data, size=20)


@pytest.mark.parametrize("kind", ["jpeg", "png", "webp"])
def test_a_rotated_photo_is_turned_upright(kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    fitted = fit(saved(halves("RGB", RED, BLUE), kind, exif=exif), kind)
    image = opened(fitted.image.data)
    assert image.size == (50, 100) and not image.getexif()
    assert colours(fitted) == pytest.approx([*RED, *BLUE], abs=8)


@pytest.mark.parametrize(
    ("image", "options"),
    [
        (halves("RGBA", (0, 0, 0, 0), (*BLUE, 255)), {}),
        (halves("LA", (0, 0), (90, 255)), {}),
        (halves("RGB", RED, BLUE), {"transparency": RED}),
        (halves("L", 0, 90).convert("P"), {"transparency": 0}),
        (halves("I;16", 300, 40_000), {"transparency": 300}),
    ],
)
def test_transparency_is_kept(image, options):
    assert colours(fit(saved(image, **options)), "RGBA")[3::4] == [0, 255]


def test_cmyk_and_16_bits_keep_their_colours():
    cmyk = saved(halves("CMYK", (0, 255, 255, 0), (255, 255, 0, 0)), "JPEG")
    assert opened(fit(cmyk, "jpeg").image.data).mode == "RGB"
    assert colours(fit(cmyk, "jpeg")) == pytest.approx([*RED, *BLUE], abs=8)
    assert colours(fit(saved(halves("I;16", 0x4000, 0xC000))))[::3] == [0x40, 0xC0]


@pytest.mark.parametrize("kind", ["png", "gif", "webp"])
def test_an_animation_stays_whole_or_says_that_it_lost_frames(kind):
    first, second = (Image.new("RGB", (400, 200), colour) for colour in (RED, BLUE))
    data = saved(first, kind, save_all=True, append_images=[second])
    assert fit(data, kind, px=400) == (("image/" + kind, data, "a"), False)
    fitted = fit(data, kind)
    assert fitted.lost_frames and colours(fitted) == pytest.approx([*RED, *RED], abs=8)


def test_a_sliver_keeps_a_pixel():
    assert opened(fit(saved(Image.new("L", (1, 20_000)))).image.data).size == (1, 100)


def test_a_bomb_is_known_by_its_header_and_damage_by_decoding():
    for px in (100, None):
        with pytest.raises(images.ImageTooLarge):  # Decoding would have found it broken.
            fit(claiming(9000, 9000), px=px)
        with pytest.raises(images.BrokenImage):
            fit(damaged(), px=px)


def test_large_images_wait_for_each_other_and_small_ones_do_not():
    with ThreadPoolExecutor(2) as workers:
        with images._one_large_image:
            large = workers.submit(fit, claiming(3000, 3000))
            assert workers.submit(fit, saved(noise((200, 200)))).result().image.data
            assert not large.done()
        assert isinstance(large.exception(), images.BrokenImage)


def test_a_jpeg_counts_at_the_size_that_it_is_decoded_at(monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 10_000)
    photo = halves("RGB", RED, BLUE)
    assert opened(fit(saved(photo, "JPEG"), "jpeg").image.data).size == (100, 50)
    with pytest.raises(images.ImageTooLarge):
        fit(saved(photo, "JPEG", progressive=True), "jpeg")


@pytest.mark.filterwarnings("ignore")  # Pillow's, of damaged metadata.
@pytest.mark.parametrize("kind", ["png", "jpeg", "gif", "webp"])
def test_any_damage_gives_an_image_within_the_limits_or_a_refusal(kind):
    chance, whole, refused = random.Random(kind), saved(noise((40, 30)), kind), 0
    for _ in range(60):
        data = bytearray(whole)
        for _ in range(chance.randint(1, 4)):
            data[chance.randrange(chance.choice((60, len(data))))] = chance.randrange(256)
        try:
            sent = fit(bytes(data), kind, px=32, size=2000).image.data
        except (images.BrokenImage, images.ImageTooLarge):
            refused += 1
        else:
            assert len(sent) <= 2000 and max(opened(sent).size) <= 32
    assert refused
