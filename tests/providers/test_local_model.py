"""The embedded model, for real: SmolLM2 on llama.cpp."""

import os
import re
import socket
from pathlib import Path

import pytest

from tests.support.learning import listed
from tests.support.samples import assistant, chatter, text_of, user
from tests.support.waiting import eventually

MODEL = "local/HuggingFaceTB/SmolLM2-135M-Instruct"


def worker_pid(process):
    return int(re.findall(r"\[local] ready .* pid=(\d+)", process.log)[-1])


def has_ended(pid):
    try:
        os.kill(pid, 0)
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except ProcessLookupError:
        return True
    except FileNotFoundError:
        return False


@pytest.mark.timeout(280)
def test_turns_a_compaction_a_restart_and_a_warm_cache(process, home):
    del process.env["SESSIOND_OFFLINE"]
    process.env["TMPDIR"] = str(home)
    # A file in the way keeps the daemon from fetching the vocabulary as well.
    process.env["TIKTOKEN_CACHE_DIR"] = "/dev/null/none"
    small = {
        "context": {"summarizer_model": None},
        "providers": {"local": {"context_window": 1024, "extra_body": {"temperature": 0}}},
    }
    rpc = process.start(agent={"model": MODEL}, **small)
    rpc.socket.settimeout(250)
    rpc("memory/add", text="The user has a cat called Miso")
    thread = rpc.thread().watched()
    answer = thread.turn("What is the capital of France? Answer in one word.")["text"]
    assert "Paris" in answer or "France" in answer
    assert {"converting", "starting"} <= {event.get("stage") for event in rpc.events}

    (address,) = home.glob("sessiond-*/model.sock")
    with socket.socket(socket.AF_UNIX) as stranger:
        stranger.connect(str(address))
        stranger.sendall(b"POST /v1/chat/completions HTTP/1.1\r\ncontent-length: 2\r\n\r\n{}")
        assert b" 401 " in stranger.recv(100)

    thread.append(chatter(3, 20))
    assert thread.compact(keep_recent_tokens=0)["method"] == "trim"
    worker = worker_pid(process)
    process.kill()
    eventually(lambda: has_ended(worker))
    assert not address.exists()

    process.env["SESSIOND_OFFLINE"] = "1"
    thread = process.start().on(thread)
    first, second = (
        thread.turn(f"What is the capital of {land}? Answer in one word.")
        for land in ("Italy", "Spain")
    )
    assert second["usage"]["cached_tokens"] >= first["usage"]["input_tokens"] - 1
    assert thread.texts(generation=0)[1] == answer
    process.stop()
    assert has_ended(worker_pid(process))


def test_a_model_that_is_not_here_says_what_to_do(process, home):
    process.env["HF_HOME"] = str(home / "empty")
    rpc = process.start()
    (home / "junk.gguf").write_bytes(b"junk")
    for name, said in [
        (MODEL, "SESSIOND_OFFLINE"),
        (f"local/{home}/none.gguf", "no model file"),
        (f"local/{home}/junk.gguf", "embedded model"),
    ]:
        assert said in rpc.thread(model=name).turn()["error"]["message"]


@pytest.mark.timeout(280)
def test_it_learns_and_the_users_words_outlive_a_compaction(process):
    """The short twin of `make quality`, on the trial model."""
    del process.env["SESSIOND_OFFLINE"]
    process.env["TIKTOKEN_CACHE_DIR"] = "/dev/null/none"
    local = {"max_output_tokens": 24, "extra_body": {"temperature": 0}}
    rpc = process.start(
        agent={"model": None}, context={"summarizer_model": None}, providers={"local": local}
    )
    rpc.socket.settimeout(250)
    replies = []
    for question in ("Where do I live?", "Which city do I live in?", "What city do I live in?"):
        thread = rpc.thread(identity=question)
        thread.append([user("I live in Porto."), assistant("A fine city.")])
        thread.append([user("Who wrote Emma?"), assistant("Jane Austen.")])
        assert thread.compact(keep_recent_tokens=0)["method"] == "trim"
        for asked in (rpc.thread(identity=question), thread):
            replies.append(asked.turn(question)["text"])
            assert '"I live in Porto."' in text_of(asked.request())
    assert not any("I told you" in reply for reply in replies)
    # A model this small sometimes denies what it was just shown, and today's date is in its prompt.
    assert sum("Porto" in reply for reply in replies) >= 4, replies

    thread("memory/extract")
    assert [each["text"] for each in listed(rpc, identity=question)] == ["The user lives in Porto."]
    block = rpc.thread(identity=question)("thread/context")["memory_block"]
    assert "The user lives in Porto." in block
