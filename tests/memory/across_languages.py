"""The multilingual embedder, for real. `make multilingual` runs this; the suite does not."""

import pytest

from tests.memory.test_recall import embedded, ranked
from tests.support.samples import user

ASKED = {
    "Wir haben einen Welpen aus dem Tierheim geholt": "Do I have a dog?",
    "我对花生过敏": "What food am I allergic to?",
    "Моя сестра работает врачом": "¿Cuál es la profesión de mi hermana?",
    "The quarterly invoice is overdue": "Quelle facture est en retard ?",
    "أسكن في القاهرة": "In welcher Stadt wohne ich?",
    "I play the violin every evening": "私はどんな楽器を弾きますか",
}


@pytest.mark.timeout(600)
def test_a_question_finds_its_answer_in_another_language(process):
    del process.env["SESSIOND_OFFLINE"]
    process.env["TIKTOKEN_CACHE_DIR"] = "/dev/null/none"  # So that only the model is fetched.
    rpc = process.start(memory={"embedder": "local-multilingual"})
    for text in ASKED:
        rpc.thread().append([user(text)])
    embedded(rpc)
    assert [ranked(rpc, question)[0] for question in ASKED.values()] == list(ASKED)
    assert "L12-v2 is on this machine" in process.cli("doctor", check=False).stdout
