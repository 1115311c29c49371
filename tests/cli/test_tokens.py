"""Tokens in the command line and the clients, the listener in `status`, and `--no-learn`."""

import pytest

from sessiond import Client, NotFound
from tests.support.web import LISTEN, Web, user


def test_a_token_is_printed_alone_and_works_until_it_is_revoked(daemon, sessiond):
    web = Web(daemon.start(http=LISTEN))
    made = sessiond("token", "create", "diary", "--identity", "ada")
    assert f"{web.url}/v1" in made.err and made.out.strip() not in made.err
    assert f"http           {web.url}\n" in sessiond("status").out
    auth = {"authorization": f"Bearer {made.out.removesuffix(chr(10))}"}
    assert web.complete([user("Hi")], auth).status_code == 200
    assert [(each["app"], each["identity"]) for each in web.threads()] == [("diary", "ada")]

    listed = sessiond("token", "list")
    assert [row["app"] for row in listed.rows] == ["notes", "diary"]
    assert made.out.strip() not in listed.out + sessiond("token", "list", "--json").out
    assert "Give its id" in sessiond("token", "revoke", made.out.strip(), status=2).err
    assert "Several" in sessiond("token", "revoke", "tok_", status=1).err
    assert "No token" in sessiond("token", "revoke", "", status=1).err
    assert "diary" in sessiond("token", "revoke", listed.rows[1]["id"][4:12]).err
    assert web.complete([user("Hi")], auth).status_code == 401


def test_with_no_listener_it_says_how_to_get_one_and_opens_none(rpc, sessiond):
    made = sessiond("token", "create", "--app", "page", "--admin", "--json")
    assert (made.json["app"], made.json["admin"], made.json["http_url"]) == ("page", True, None)
    assert "under [http]" in made.err
    assert "http           off\n" in sessiond("status").out
    assert "Name the app" in sessiond("token", "create", status=2).err
    assert "not both" in sessiond("token", "create", "a", "--app", "b", status=2).err


def test_the_client_has_them_typed(rpc):
    with Client() as host:
        made = host.create_token("notes", admin=True)
        assert [(each.token_id, each.admin) for each in host.list_tokens()] == [
            (made.token_id, True)
        ]
        assert host.listen() == host.status().http_url
        host.revoke_token(made.token_id)
        with pytest.raises(NotFound):
            host.revoke_token(made.token_id)


def test_learning_can_be_turned_off_and_on(rpc, sessiond):
    def learns(*flags):
        thread_id = sessiond("ask", "Hi", "--json", *flags).json["thread_id"]
        return rpc("thread/get", thread_id=thread_id)["learn"]

    assert learns() and not learns("--no-learn")
    assert (
        "--no-learn is for a new" in sessiond("ask", "Hi", "--no-learn", "--resume", status=2).err
    )
    assert not learns("--resume")
    sessiond("thread", "set", "--learn")
    assert learns("--resume")
