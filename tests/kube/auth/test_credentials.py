"""Tokens and passwords, judged by who the real server says we are."""

import base64
import os

import pytest

from tests.kube.scenes import (
    failure,
    outcome,
    username,
)
from tests.sandbox.faulty_proxy import FaultyProxy

EXPIRED_JWT = "e30." + base64.urlsafe_b64encode(b'{"exp": 1}').decode().rstrip("=") + ".c2ln"


def test_a_wrong_token_is_explained_and_not_shown(client):
    error = failure(username, client(token="hunter22"))
    assert error.reason_code == "unauthorized"
    assert "log in again" in str(error)
    assert "hunter22" not in str(error) + str(failure(username, client(token="hunter22\nx: y")))


def test_a_password_is_sent_as_basic_authentication(client, proxy):
    outcome(client(proxy.kubeconfig(user={}), username="me", password="pw"))
    assert proxy.requests[0].headers["Authorization"] == "Basic bWU6cHc="


def test_a_password_is_sent_as_utf8(client, proxy):
    outcome(client(proxy.kubeconfig(user={}), username="me", password="密码"))
    sent = proxy.requests[0].headers["Authorization"].removeprefix("Basic ")
    assert base64.b64decode(sent).decode() == "me:密码"


def test_a_token_file_that_is_not_text_is_explained(cluster, client, tmp_path):
    (tmp_path / "token").write_bytes(b"\xff\xfe")
    config = cluster.write_kubeconfig(user={"tokenFile": str(tmp_path / "token")})
    assert "it is not text" in str(failure(client(config).version))


def test_a_token_file_outranks_the_token_and_is_read_again(cluster, client, tmp_path):
    file = tmp_path / "token"
    config = cluster.write_kubeconfig(user={"token": "old", "tokenFile": str(file)})
    file.write_text("expired")
    connection = client(config)
    assert outcome(connection) == "unauthorized"
    file.write_text(cluster.token)
    assert outcome(connection) == "admitted"


@pytest.mark.parametrize(
    ("user", "words"),
    [
        ({"tokenFile": "absent"}, "No such file"),
        ({"tokenFile": os.devnull}, "is empty"),
        ({"auth-provider": {"name": "azure"}}, "no longer supports"),
        ({"auth-provider": {"name": "oidc", "config": {"id-token": EXPIRED_JWT}}}, "has expired"),
    ],
)
def test_a_user_without_its_token_does_not_go_on_anonymously(client, proxy, user, words):
    assert words in str(failure(client(proxy.kubeconfig(user=user)).version))
    assert proxy.requests == []


def test_an_oidc_token_is_used_and_the_kubeconfig_is_left_alone(cluster, client):
    user = cluster.user()
    provider = {"name": "oidc", "config": {"id-token": user.token}}
    config = cluster.write_kubeconfig(user={"auth-provider": provider})
    before = config.read_bytes()
    assert username(client(config)) == user.name
    assert config.read_bytes() == before


def test_no_credential_goes_over_plain_http(cluster, client):
    with FaultyProxy(cluster, tls=False) as proxy:
        assert client(server=proxy.url).version() == cluster.version
    assert "Authorization" not in proxy.requests[0].headers
