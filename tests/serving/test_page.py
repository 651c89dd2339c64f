"""The page, in headless Chromium, against real servers."""

import io
import json
import uuid

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from signqa.images import image_id
from tests.serving.harness import ASK_KEY, QUESTION, in_base64
from tests.test_images import encode

FLAGS = "gpu quic background-networking component-update sync"
PATIENCE_MS = 60_000
MARKUP = '<img src=x onerror="document.title=1"><b>&amp;</b>'
# For each EXIF orientation, how a camera would have stored the upright picture.
STORED_AS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser(program):
    flags = ["--no-first-run", *(f"--disable-{name}" for name in FLAGS.split())]
    flags.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def visit(browser, server):
    """Opens the page. No test may meet a script error, break the policy or leave the server."""
    faults, pages = [], []

    def open_page(url=server.url, locale="en-US", **device):
        page = browser.new_page(locale=locale, **device)
        pages.append(page)
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
        page.on("request", lambda sent: url in sent.url or faults.append(sent.url))
        page.goto(url)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


@pytest.fixture(scope="module")
def expected(pipeline, sign):
    return pipeline.ask(sign, QUESTION)


def choose(page, data):
    page.set_input_files("#file", {"name": MARKUP, "mimeType": "", "buffer": data})


def ask(page, question=QUESTION):
    page.fill("#question", question)
    page.press("#question", "Enter")


def assert_outlined(page, expected, size):
    expect(page.locator("#answer")).to_have_text(expected.answer)
    frame, outline = (page.locator(name).bounding_box() for name in ("#frame", "#evidence"))
    assert frame["width"] / frame["height"] == pytest.approx(size[0] / size[1], 0.01)
    corners = np.concatenate([item.box for item in expected.evidence]) / size
    sides = zip("xy", ("width", "height"), corners.min(0), corners.max(0), strict=True)
    for start, length, low, high in sides:
        middle = (outline[start] + outline[length] / 2 - frame[start]) / frame[length]
        assert middle == pytest.approx((low + high) / 2, abs=0.02)


def test_by_keyboard_alone(visit, sign, pipeline, expected):
    page = visit()
    with page.expect_file_chooser() as chooser:
        for name in ("Tiếng Việt", "Choose a photo"):
            page.keyboard.press("Tab")
            expect(page.get_by_role("button", name=name)).to_be_focused()
        page.keyboard.press("Enter")
    chooser.value.set_files(sign)
    expect(page.get_by_label("Question")).to_be_focused()
    page.keyboard.type(QUESTION + "\n")
    assert_outlined(page, expected, Image.open(sign).size)
    expect(page.locator("#lines li")).to_have_text([x.text for x in pipeline.read(sign).lines])
    expect(page.locator("#lines .used")).to_have_text([x.text for x in expected.evidence])


@pytest.mark.parametrize(
    "event",
    [
        "new DragEvent('drop', {dataTransfer: transfer, bubbles: true})",
        "new ClipboardEvent('paste', {clipboardData: transfer, bubbles: true})",
    ],
    ids=["drop", "paste"],
)
def test_a_question_may_come_before_a_dropped_or_pasted_photo(visit, sign, expected, event):
    page = visit()
    ask(page)
    expect(page.locator("#error")).to_have_text("Choose a photo first.")
    script = """data => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([Uint8Array.from(atob(data), c => c.charCodeAt(0))], "a"));
        document.body.dispatchEvent(EVENT);
    }"""
    page.evaluate(script.replace("EVENT", event), in_base64(sign.read_bytes()))
    expect(page.locator("#answer")).to_have_text(expected.answer)
    expect(page.locator("#error")).to_be_hidden()


def test_on_a_phone_in_both_languages(visit, sign, expected):
    size = {"width": 320, "height": 568}
    page = visit(locale="vi-VN", viewport=size, is_mobile=True, has_touch=True)
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Chụp ảnh").tap()
    assert chooser.value.element.get_attribute("capture") == "environment"
    chooser.value.set_files(sign)
    page.get_by_role("button", name=QUESTION).tap()
    assert_outlined(page, expected, Image.open(sign).size)
    expect(page.locator("#answer")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == size["width"]
    expect(page.locator("#confidence")).to_contain_text("Độ tin cậy")
    page.get_by_role("button", name="English").tap()
    expect(page.locator("#confidence")).to_contain_text("Confidence")
    page.reload()
    expect(page.locator("#ask")).to_have_text("Ask")


def test_boxes_line_up_on_rotated_photos(visit, sign, expected):
    page, upright = visit(), Image.open(sign).resize((500, 320))
    cases = [("JPEG", 6), ("JPEG", 3), ("PNG", 8), ("AVIF", 6), *(("WEBP", n) for n in STORED_AS)]
    for kind, orientation in cases:
        exif = Image.Exif()
        exif[0x0112] = orientation
        choose(page, encode(upright.transpose(STORED_AS[orientation]), kind, exif=exif))
        expect(page.locator("#answer")).to_be_hidden()
        ask(page)
        assert_outlined(page, expected, Image.open(sign).size)
        shown = Image.open(io.BytesIO(page.locator("#frame").screenshot())).convert("RGB")
        small, wanted = (np.asarray(image.resize((50, 32)), float) for image in (shown, upright))
        assert np.abs(small - wanted).mean() < 6, (kind, orientation)


def test_a_format_that_the_browser_lacks_is_sketched(visit, sign, expected):
    page = visit()
    choose(page, encode(Image.open(sign), "TIFF"))
    ask(page)
    assert_outlined(page, expected, Image.open(sign).size)
    expect(page.locator("#no-preview")).to_be_visible()
    expect(page.locator("#sketch")).to_contain_text(expected.answer)
    choose(page, sign.read_bytes())
    expect(page.locator("#photo")).to_be_visible()
    expect(page.locator("#sketch text")).to_have_count(0)


def test_text_stays_text(visit, sign):
    def with_markup(route):
        reply = route.fetch().json()
        for line in reply.get("lines", []):
            line["text"] = MARKUP
        route.fulfill(json=reply | {"answer": MARKUP})

    page = visit()
    page.route("**/v1/{images*,answer}", with_markup)
    choose(page, encode(Image.open(sign), "TIFF"))
    ask(page, MARKUP)
    for name in ("#answer", "#asked", "#lines li", "#sketch text"):
        expect(page.locator(name).first).to_have_text(MARKUP)
    error = {"error": {"code": "constructor", "message": MARKUP}}
    page.route("**/v1/answer", lambda route: route.fulfill(status=500, json=error))
    ask(page)
    expect(page.locator("#error")).to_contain_text(MARKUP)
    assert page.locator("b, img[src=x]").count() == 0


def test_the_policy_allows_only_our_own_files(server):
    policy = server.http.get("/").headers["content-security-policy"]
    sources = {source for rule in policy.split(";") for source in rule.split()[1:]}
    assert policy.startswith("default-src 'none'")
    assert sources == {"'none'", "'self'", "blob:", "'script'"}


def test_faults_are_named_and_pass(visit, sign, expected):
    page = visit()
    choose(page, b"not a photo")
    expect(page.locator("#error")).to_contain_text("cannot be read as a photo")
    choose(page, sign.read_bytes())
    ask(page, "a" * 5000)
    expect(page.locator("#error")).to_contain_text("empty or too long")
    busy = json.dumps({"error": {"code": "overloaded", "message": "full"}})
    for message, fail in {
        "is busy": lambda route: route.fulfill(status=429, body=busy),
        "HTTP 502": lambda route: route.fulfill(status=502, body="<h1>Bad gateway</h1>"),
        "cannot be reached": lambda route: route.abort(),
    }.items():
        page.route("**/v1/answer", fail, times=1)
        ask(page)
        expect(page.locator("#error")).to_contain_text(message)
    ask(page)
    expect(page.locator("#answer")).to_have_text(expected.answer)
    expect(page.locator("#error")).to_be_hidden()


def test_a_slow_photo_does_not_replace_a_later_one(visit, sign):
    page, held = visit(), []
    page.route("**/v1/images*", lambda route: held.append(route), times=1)
    with page.expect_request("**/v1/images*"):
        choose(page, sign.read_bytes())
    with page.expect_event("requestfailed"):
        choose(page, encode(Image.new("RGB", (64, 64), "white"), "PNG"))
    expect(page.locator("#no-text")).to_be_visible()
    ask(page)
    expect(page.locator("#answer")).to_have_text("The photo does not say.")
    expect(page.locator("#evidence polygon")).to_have_count(0)


def test_photos_that_the_server_does_not_hold(visit, server, new_photo, expected):
    page, private, deleted = visit(), new_photo(), new_photo()
    choose(page, deleted)
    expect(page.locator("#reading")).to_be_visible()
    assert server.http.delete(f"/v1/images/{image_id(deleted)}").status_code == 204
    ask(page)
    expect(page.locator("#answer")).to_have_text(expected.answer)
    page.uncheck("#keep")
    choose(page, private)
    expect(page.locator("#answer")).to_be_hidden()
    ask(page)
    expect(page.locator("#answer")).to_have_text(expected.answer)
    assert server.http.get(f"/v1/images/{image_id(private)}").status_code == 404


def test_a_server_with_keys_and_a_full_store(visit, guarded, new_photo, expected):
    page = visit(guarded.url)
    expect(page.locator("#key")).to_be_focused()
    choose(page, new_photo())
    ask(page)
    page.fill("#key", uuid.uuid4().hex)
    page.press("#key", "Enter")
    expect(page.locator("#error")).to_have_text("That API key is not valid.")
    page.fill("#key", f" {ASK_KEY} ")
    page.press("#key", "Enter")
    expect(page.locator("#answer")).to_have_text(expected.answer)
    expect(page.locator("#key-form")).to_be_hidden()
    assert ASK_KEY not in page.url + page.content() + str(page.context.storage_state())
