"""Properties of the pure rules: dialogue repair, cut points, branches, fences and masking."""

import json
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessiond.compaction.plan import plan
from sessiond.config.models import Model
from sessiond.config.settings import ProviderSettings
from sessiond.core.branches import Branch, Strand
from sessiond.core.generations import Fold, Generation, Prefix
from sessiond.core.messages import Message, ToolCall, total_tokens
from sessiond.core.secrets import mask_secrets
from sessiond.core.text import fence
from sessiond.core.toolsets import Toolset
from sessiond.prompt.request import RequestBuilder
from sessiond.providers.formats.registry import WIRES
from tests.support import messages_api, responses_api
from tests.support.strict import check_request

ids = st.sampled_from(["a", "b", "", "bad id!", "call_1_0"])
calls = st.builds(
    ToolCall, ids, st.sampled_from(["f", "", "a.b"]), st.sampled_from(["{}", "", "[", "1"])
)
base = {"id": st.just("m"), "text": st.sampled_from(["", " ", "text"]), "created_at": st.just(0)}
base["tokens"] = st.integers(1, 50)
transcripts = st.lists(
    st.builds(Message, role=st.sampled_from(["user", "system"]), author=st.just("human"), **base)
    | st.builds(Message, role=st.just("tool"), author=st.just("tool"), call_id=ids, **base)
    | st.builds(
        Message,
        role=st.just("assistant"),
        author=st.just("model"),
        calls=st.lists(calls, max_size=3).map(tuple),
        **base,
    ),
    max_size=20,
).map(lambda messages: [replace(m, depth=depth) for depth, m in enumerate(messages)])


@given(
    transcripts,
    st.sampled_from(list(WIRES)),
    st.sampled_from(["native", "python", "typescript"]),
    st.booleans(),
    st.sampled_from(["", "digest"]),
)
def test_any_transcript_gives_valid_requests_that_extend_one_another(
    messages, api, dialect, tools, digest
):
    profile = ProviderSettings(api=api, tools=tools, max_output_tokens=100)
    model, prefix = Model("lab", "big", profile), Prefix("lab/big", Toolset(), {}, dialect)
    head = Generation(0, "start", 0, prefix, Branch(()), fold=Fold(digest=digest))
    stepwise, previous = RequestBuilder(model, head), b""
    for message in messages:
        stepwise.extend([message], {})
        body = WIRES[api].encode_body(model, stepwise.parts(head, "key"))
        if message.role == "user":
            if api == "openai":
                check_request(json.loads(body))
            elif api == "responses":
                responses_api.check_request(json.loads(body))
            else:
                messages_api.check_request(json.loads(body), {"anthropic-version": "any"})
            assert body.startswith(previous[:-2])
            previous = body
    at_once = RequestBuilder(model, head)
    at_once.extend(messages, {})
    assert at_once.parts(head, "key") == stepwise.parts(head, "key")


@given(transcripts, st.integers(0, 300), st.sets(st.integers(0, 20), max_size=3))
def test_a_cut_loses_nothing_and_never_parts_a_call_from_its_results(messages, keep, pinned):
    if (planned := plan(messages, Fold(), keep, pinned)) is None:
        return
    assert [*planned.unread, *planned.tail] == messages
    assert planned.end == len(planned.unread)
    assert not planned.tail or planned.tail[0].role != "tool"
    shown = {message.depth for message in (*planned.kept, *planned.tail)}
    assert {depth for depth in pinned if depth < len(messages)} <= shown
    for message in messages[1:]:
        assert message.role != "tool" or (message.depth in shown) == (message.depth - 1 in shown)
    assert messages[-1].role != "user" or messages[-1] in planned.tail
    several_groups = sum(message.role != "tool" for message in planned.tail) > 1
    assert not several_groups or total_tokens(planned.tail) <= 2 * keep


@given(st.lists(st.integers(0, 12), max_size=8), st.lists(st.integers(0, 12), max_size=3))
def test_branches_match_a_plain_list(cuts, further_cuts):
    def grown(branch, owners, cuts, first):
        for number, cut in enumerate(cuts, first):
            branch, owners = (
                branch.diverge(Strand(1, number, cut)),
                owners[:cut] + [number] * (15 - cut),
            )
        return branch, owners

    branch, owners = grown(Branch((Strand(1, 0, 0),)), [0] * 15, cuts, 1)
    assert [s.number for s, share in branch.locate(range(3, 15)) for _ in share] == owners[3:]
    other, others = grown(branch, owners, further_cuts, 100)
    common = next((i for i in range(15) if owners[i] != others[i]), 15)
    assert branch.shared_length(other, 15) == common


@given(st.lists(st.sampled_from(["<", "/", "memory", "MEMORY", ">", " ", "\u200b", "</memory>"])))
def test_no_text_leaves_its_fence(pieces):
    tags = re.findall(
        r"(?i)<[\s\u200b]*/?[\s\u200b]*memory[\s\u200b]*>", fence("memory", "".join(pieces))
    )
    assert tags == ["<memory>", "</memory>"]


FILLER = "Ab1" * 12


@pytest.mark.parametrize(
    "shape",
    [
        "sk-{}",
        "sk-ant-api03-{}",
        "ghp_{}",
        *(f"{start}{{}}" for start in ("pk_", "rk_", "hf_", "npm_", "whsec_", "xoxb-")),
        *(f"{label}: {{}}" for label in ("Secret", "token")),
        "AIza{}",
        "eyJ{0}.{0}.{0}",
        "Authorization: Bearer {}",
        'DB_PASSWORD="{}"',
        '{{\\"api_key\\": \\"{}\\"}}',
        "line\\nsk-{}",
        "postgres://admin:{}@db/x",
        "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_key_shaped_text_is_masked(shape):
    masked = mask_secrets(f"see {shape.format(FILLER)} now")
    assert "Ab1" not in masked and masked.startswith("see ") and masked.endswith(" now")


def test_a_key_that_somebody_made_of_words_is_masked():
    assert mask_secrets("sk-litellm-master-key-2024") == "[secret]"


def test_ordinary_identifiers_are_not_masked():
    text = (
        "task-sk-1234567890123456789 src/token.py:12 token = parse(x1) max_tokens=20000000 "
        "pk_customer_orders_2024 sk_Customer_Key_v2_2024 "
        "9fceb02d0ae598e95dc970b74767f19372d61af8 https://example.com:8080/a@b"
    )
    assert mask_secrets(text) == text
