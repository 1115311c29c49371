"""The file of keys: how it is read as people save it, and how it is edited."""

import os
import random
import string
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from sessiond.config import env_file
from sessiond.config.keys import Keys
from sessiond.core.errors import ConfigError, InvalidParams, ProviderError

PLAIN = "# Keys\nLAB_KEY=hush-1\nOTHER=2\n"


@pytest.fixture
def file(home):
    return home / "env"


def read(file, data):
    file.write_bytes(data.encode() if isinstance(data, str) else data)
    return Keys.read(file)


@pytest.mark.parametrize(
    "data",
    [
        "\ufeffLAB_KEY=hush-1\nOTHER=2",
        PLAIN.encode("utf-16"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        "# clé\n".encode("cp1252") + PLAIN.encode(),
        "  LAB_KEY = hush-1  \nOTHER=2",
        "LAB_KEY\xa0=\xa0hush-1\xa0\nOTHER=2",
        "export LAB_KEY=\"hush-1\" # work\nOTHER='2'",
        "\u200bLAB_KEY=\u200bhush-\u20601\u200b\nOTHER=2",
        "LAB_KEY=old\nOTHER=2\nLAB_KEY=hush-1",
    ],
)
def test_it_is_read_and_edited_however_it_was_saved(file, data):
    keys = read(file, data)
    assert (keys.require("LAB_KEY"), keys.get("OTHER"), keys.problems) == ("hush-1", "2", [])
    keys.save("LAB_KEY", None)
    assert (keys.get("LAB_KEY"), keys.get("OTHER")) == (None, "2")
    assert b"LAB_KEY" not in file.read_bytes() and "OTHER" not in os.environ


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('LAB_KEY="hush', "cannot be read"),
        ("LAB_KEY: hush", "cannot be read"),
        ("set LAB_KEY=hush", "cannot be read"),
        ('$env:LAB_KEY="hush"', "cannot be read"),
        ("LAB_KEY=“hush”", "left double quotation mark"),
        ("LAB_KEY=hush…", "horizontal ellipsis"),
    ],
)
def test_a_broken_line_is_named_harms_no_other_and_is_mended_by_saving(file, line, cause):
    keys = read(file, f'\n{line}\nOTHER="2"\n')
    with pytest.raises(ProviderError, match=cause) as refused:
        keys.require("LAB_KEY", "lab")
    assert "line 2" in refused.value.message and keys.require("OTHER") == "2"
    assert "hush" not in f"{refused.value} {keys.problems}"
    keys.save("LAB_KEY", "new")
    assert file.read_text() == '\nLAB_KEY=new\nOTHER="2"\n'


def test_a_file_that_is_not_text_is_named_left_alone_and_loses_no_key(file, monkeypatch):
    keys = read(file, PLAIN)
    file.write_bytes(damaged := PLAIN.encode("utf-16-le"))
    keys.load()
    monkeypatch.setenv("EXPORTED", "3")
    assert (keys.require("LAB_KEY"), keys.require("EXPORTED")) == ("hush-1", "3")
    with pytest.raises(ProviderError, match="not UTF-8"):
        Keys.read(file).require("LAB_KEY")
    with pytest.raises(ConfigError, match="not UTF-8"):
        keys.save("LAB_KEY", "new")
    assert file.read_bytes() == damaged


def test_saving_keeps_other_lines_comments_and_a_link_and_makes_it_private(file, home):
    rest = b'# cl\xe9\nPEM="a\nb=c"\n\n'
    file.symlink_to(home / "elsewhere")
    keys = read(file, rest + b"export LAB_KEY=old # work\nLAST=1")
    file.chmod(0o644)
    keys.save("LAB_KEY", ' export LAB_KEY="new"\u200b\n')
    keys.save("ADDED", "'2'")
    assert file.read_bytes() == rest + b"# work\nLAB_KEY=new\nLAST=1\nADDED=2\n"
    assert file.is_symlink() and file.stat().st_mode & 0o777 == 0o600
    assert keys.get("PEM") == "a\nb=c"


def test_writers_at_once_lose_nothing(file):
    names = [f"KEY_{number}" for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: Keys(file).save(name, "1"), names))
    assert sorted(file.read_text().split()) == [f"{name}=1" for name in names]


@pytest.mark.parametrize("key", ["", " \u200b", "hush\nEVIL=1", "hush\0", "hush’", "hush'$x"])
def test_what_cannot_be_a_key_is_refused_and_not_quoted(file, key):
    with pytest.raises(InvalidParams) as refused:
        Keys(file).save("LAB_KEY", key)
    assert "hush" not in str(refused.value) and not file.exists()


def test_an_edit_that_would_let_an_open_quote_swallow_another_key_is_refused(file):
    keys = read(file, text := "A='open\nLAB_KEY='a b'\nOTHER=2\nB=shut'\n")
    with pytest.raises(ConfigError, match="leaves a quote open"):
        keys.save("LAB_KEY", "hush")
    assert file.read_text() == text and keys.get("OTHER") == "2"


def test_any_value_that_is_written_reads_the_same_here_and_in_a_shell(file):
    pick, values, text = random.Random(1), {}, ""
    for number in range(150):
        value = "".join(pick.choices(string.punctuation + "an ", k=pick.randint(1, 6)))
        if not (set(value) & set("'\\") and set(value) & set("$`")):
            values[f"V{number}"] = value
            text += env_file.with_value("", f"V{number}", value)
    keys = read(file, text)
    assert {name: keys.get(name) for name in values} == values
    shown = subprocess.check_output(["sh", "-c", 'set -a; . "$0"; env', file], text=True)
    assert values.items() <= dict(line.partition("=")[::2] for line in shown.split("\n")).items()


def test_any_text_splits_into_entries_that_join_up_again():
    pick = random.Random(2)
    pieces = ["A", "B", "=", '"', "'", "\\", "#", " ", "\n", "\n", "export ", "\u200b", "\u2028"]
    for _ in range(1000):
        text = "".join(pick.choices(pieces, k=pick.randint(0, 20)))
        assert "".join(each.text for each in env_file.entries(text)) == text
        after = env_file.entries(env_file.with_value(text, "KEY", "1"))
        assert [each.value for each in after if each.name == "KEY"] == ["1"]
