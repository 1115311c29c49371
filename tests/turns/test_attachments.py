"""Images are fitted to the model, and an attachment that it cannot take is named."""

import base64
import threading

import pytest
from PIL import Image

from sessiond.prompt import images
from tests.support.pictures import claiming, damaged, file_part, image_part, noise, opened, saved
from tests.support.provider import Failure, use
from tests.support.samples import assistant, result, text_of, user

PDF = b"%PDF-1.4\n/Type /Page\n%%EOF"
DOT = saved(Image.new("L", (8, 8)))


def screenshot(number, size=(2560, 160)):
    return saved(Image.new("L", size, number))


def send(thread, *content):
    turn = thread.rpc("turn/wait", turn_id=thread("turn/start", content=content)["turn_id"])
    assert turn["status"] == "completed", turn["error"]
    return turn["warnings"]


def images_in(body):
    blocks = (block for message in body["messages"] for block in message["content"])
    return [base64.b64decode(b["source"]["data"]) for b in blocks if b["type"] == "image"]


def as_anthropic(body):
    sides = [max(opened(data).size) for data in images_in(body)]
    most = 2000 if len(sides) > 20 else 8000
    if max(sides, default=0) <= most:
        return "ok"
    said = f"messages.0.content.1.image.source.base64.data: a dimension exceeds {most} pixels"
    return Failure(400, {"error": {"type": "invalid_request_error", "message": said}})


@pytest.fixture
def claude(daemon, provider):
    provider.defaults["big"] = as_anthropic
    return daemon.start(lab={"api": "anthropic"})


def in_layout(number, daemon, thread):
    daemon.stop()
    daemon.sql(f"UPDATE generations SET layout = {number}")
    return daemon.start().on(thread)


def test_the_21st_large_screenshot_is_taken_and_the_originals_stay(daemon, provider, claude):
    thread = claude.thread()
    parts = [image_part(screenshot(number)) for number in range(21)]
    assert send(thread, *parts[:20]) == []
    first = images_in(provider.last())
    assert send(thread, parts[20]) == send(thread, image_part(screenshot(0, (90, 9000)))) == []
    sent = images_in(provider.last())
    assert [opened(data).size for data in sent] == [(2000, 125)] * 21 + [(20, 2000)]

    thread = daemon.restart().on(thread)
    assert thread.turn()["status"] == "completed" and thread.reasons() == ["start"]
    assert images_in(provider.last()) == sent and sent[:20] == first
    assert thread.messages()[0]["content"] == parts[:20]


def test_each_limit_changes_what_is_sent_and_opens_a_generation(daemon, provider, claude):
    thread, photo = claude.thread(), saved(noise((300, 200)))
    send(thread, image_part(photo))
    assert images_in(provider.last()) == [photo]
    daemon.reload(lab={"max_image_px": 150})
    thread.turn()
    assert opened(images_in(provider.last())[0]).size == (150, 100)
    daemon.reload(lab={"max_attachment_bytes": 3000})
    thread.turn()
    assert len(images_in(provider.last())[0]) <= 3000
    assert thread.reasons() == ["start", "model", "model"]


def test_the_presets_limit_on_pixels_leaves_a_released_digest_as_it_was(daemon, claude):
    claude.thread().turn()
    assert daemon.sql("SELECT profile FROM generations") == [("5f8a106eda2d67d868aa9f389113d5ef",)]


def test_layout_1_keeps_its_bytes_until_the_provider_refuses_them(daemon, provider, claude):
    thread = claude.thread()
    thread.turn()
    thread, shots = in_layout(1, daemon, thread), [screenshot(number) for number in range(21)]
    large = file_part("large.pdf", PDF + bytes(3_750_000) + b"%%EOF")
    warnings = send(thread, *map(image_part, [*shots[:20], b"?"]), file_part("a.bin", b"\0"), large)
    assert images_in(provider.last()) == shots[:20] and thread.reasons() == ["start"]
    assert [block["text"] for block in provider.last()["messages"][-1]["content"][20:]] == [
        "(an image that could not be read)",
        "(an attachment that this model cannot be shown)",
        "(an attachment that is too large for this model)",
    ]
    assert len(warnings) == 3 and "large.pdf" in warnings[2]

    thread.append([user([image_part(shots[20])])])  # As a turn that failed left it.
    assert thread.turn()["status"] == "completed" and thread.reasons() == ["start", "repair"]
    asked = len(provider.log)
    assert thread.turn()["status"] == "completed" and len(provider.log) == asked + 1


def test_another_refusal_leaves_layout_1_alone(daemon, provider, claude):
    thread = claude.thread()
    send(thread, image_part(DOT))
    thread = in_layout(1, daemon, thread)
    provider.script(Failure(400))
    assert thread.turn()["status"] == "failed" and thread.reasons() == ["start"]


def test_images_are_never_fitted_on_the_event_loop(daemon, provider, monkeypatch):
    threads, fit = [], images.fit
    monkeypatch.setattr(
        images, "fit", lambda *given: threads.append(threading.current_thread()) or fit(*given)
    )
    rpc = daemon.start(memory={"recall_note": "ephemeral"})
    rpc.thread().append([user("My sister Ana lives in Cusco")])
    rpc("history/search", query="wait for the index")
    send(rpc.thread(), {"type": "text", "text": "Where does my sister live?"}, image_part(DOT))
    assert "Cusco" in text_of(provider.last())
    assert len(threads) == 2 and daemon._thread not in threads  # With the note, and without.


def test_what_is_not_shown_is_named_to_the_model_and_the_user_but_not_logged(
    daemon, provider, caplog
):
    frames = [Image.new("L", (200, 200), grey) for grey in (0, 255)]
    moving = saved(frames[0], "GIF", save_all=True, append_images=frames[1:])
    reasons = {
        "lease.pdf": (PDF, "takes no PDFs"),
        "bomb.png": (claiming(50_000, 50_000), "too large"),
        "torn.png": (damaged(), "damaged"),
        "sheet.xlsx": (b"PK\0\0", "not a whole image, a PDF or text"),
    }
    thread = daemon.start(lab={"max_image_px": 100}).thread()
    provider.script(use(("history", {"query": "x"})))
    parts = [file_part(name, data) for name, (data, _) in reasons.items()]
    *warnings, unnamed, animated = send(
        thread, *parts, image_part(b"?"), file_part("</context>", moving), image_part(DOT)
    )
    content = provider.last()["messages"][1]["content"][1:]
    for (name, (_, why)), warning, part in zip(reasons.items(), warnings, content[:4], strict=True):
        assert name in warning and why in warning and name in part["text"] and why in part["text"]
        assert name not in caplog.text
    assert "attachment 5 of message" in unnamed and "only the first frame" in animated
    assert [part["type"] for part in content[4:]] == ["text", "image_url", "image_url"]
    assert "was not shown attachment 1 of" in caplog.text
    assert thread.turn()["warnings"] == []

    thread.append([user([file_part("</context>.bin", b"\0")])])
    assert "</context>.bin" in thread.turn()["warnings"][0]
    assert "&lt;/context>.bin" in text_of(provider.last())


def test_a_move_to_a_model_that_takes_no_images_warns_once(daemon, provider):
    thread = daemon.start(lab={"models": {"blind": {"images": False}}}).thread()
    link = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    assert send(thread, *[image_part(DOT)] * 11) == send(thread, file_part("cat.png", DOT), link)
    thread("thread/update", model="lab/blind")
    warnings = thread.turn()["warnings"]
    assert warnings[0].startswith('lab/blind was not shown attachment 1 ("cat.png")')
    assert "takes no images" in warnings[1] and "3 more" in warnings[10] and len(warnings) == 11
    assert "cat.png" in text_of(provider.last("blind")) and thread.turn()["warnings"] == []
    thread("thread/update", model="lab/big")
    assert thread.turn()["warnings"] == []


def test_an_appended_results_image_is_sent_but_earlier_layouts_keep_their_bytes(
    daemon, provider, rpc
):
    thread, shot = rpc.thread(), result("a", [file_part("screen.png", DOT)])
    thread.append([user("Look"), assistant(None, ("a", "look", {})), shot])
    assert thread.turn()["warnings"] == [] and "image_url" in text_of(provider.last(), "user")
    in_layout(2, daemon, thread).turn()
    assert "image_url" not in text_of(provider.last())
    assert text_of(provider.last(), "tool") == (
        '(an attachment that is not shown: attachment 1 ("screen.png"); '
        "only a user's message can carry one)"
    )
    assert in_layout(1, daemon, thread).turn()["warnings"] == []
    assert text_of(provider.last(), "tool") == "(no output)"


def test_a_completion_fits_its_images_and_names_what_it_leaves_out(provider, claude, caplog):
    rules = {"role": "system", "content": [file_part("rules.txt", b"Be brief.")]}
    asked = user([image_part(screenshot(1)), file_part("torn.png", damaged())])
    torn, of_rules = claude("model/complete", messages=[rules, asked])["warnings"]
    assert torn.startswith('lab/big was not shown attachment 2 ("torn.png") of message 2, because')
    assert '("rules.txt") of message 1' in of_rules
    assert [opened(data).size for data in images_in(provider.last())] == [(2000, 125)]
    for name in ("torn.png", "rules.txt"):
        assert name in str(provider.last()) and name not in caplog.text


def test_a_fallback_model_that_takes_no_images_is_warned_of(daemon, provider):
    lab = {"models": {"blind": {"images": False}}}
    thread = daemon.start(lab=lab, agent={"fallback_models": ["lab/blind"]}).thread()
    assert send(thread, file_part("cat.png", DOT)) == []
    provider.defaults["big"] = Failure(503)
    went_on, unseen = thread.turn()["warnings"]
    assert "went on with lab/blind" in went_on and "cat.png" in unseen


@pytest.mark.both_engines
def test_a_purge_takes_a_files_name_out_of_the_warnings(daemon, rpc):
    thread = rpc.thread().watched()
    for name in ("Quillfeather", "Marrowbone"):
        (warning,) = send(thread, {"type": "text", "text": "Read"}, file_part(f"{name}.pdf", PDF))
        assert name in warning
    thread("thread/redact", secret="Quillfeather")
    assert "Marrowbone" in str(thread("thread/turns"))
    thread("thread/redact", message_id=thread.messages()[2]["id"])
    stored = daemon.stored_bytes()
    assert b"Quillfeather" not in stored and b"Marrowbone" not in stored
    assert "takes no PDFs" in str(thread("thread/turns"))
