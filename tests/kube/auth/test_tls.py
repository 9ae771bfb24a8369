"""Certificate authorities and client certificates, against the real server."""

import base64
import os
import tempfile

import pytest

from tests.kube.scenes import (
    OTHER_CA,
    failure,
    username,
)

pytestmark = pytest.mark.scenario


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"certificate-authority-data": OTHER_CA}, "certificate is not trusted"),
        ({"certificate-authority-data": ""}, "certificate is not trusted"),
        ({"certificate-authority-data": "bm8="}, "no PEM certificate"),
        ({"certificate-authority-data": "a"}, "not base64"),
        ({"tls-server-name": "other.test"}, "not valid for 'other.test'"),
        ({"tls-server-name": ".a..b"}, "not valid"),
        ({"insecure-skip-tls-verify": True}, "remove one"),
        ({"proxy-url": "gopher://127.0.0.1"}, "proxy's address"),
    ],
)
def test_tls_faults_are_explained(cluster, client, fields, words):
    assert words in str(failure(client(cluster.write_kubeconfig(cluster=fields)).version))


@pytest.mark.parametrize("in_memory", [True, False])
def test_a_client_key_leaves_no_file(cluster, client, tmp_path, monkeypatch, in_memory):
    certificate, key = cluster.certificate("client.test", user="dana")
    user = {
        "client-certificate-data": base64.b64encode(certificate.read_bytes()).decode(),
        "client-key-data": base64.b64encode(key.read_bytes()).decode(),
    }
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    if not in_memory:
        monkeypatch.delattr(os, "memfd_create", raising=False)
    assert username(client(cluster.write_kubeconfig(user=user))) == "dana"
    assert list(tmp_path.iterdir()) == []


def test_certificate_flags(cluster, client):
    certificate, key = map(str, cluster.certificate("client.test", user="dana"))
    other_key = str(cluster.certificate("client.test", user="erin")[1])
    assert username(client(client_certificate=certificate, client_key=key)) == "dana"
    assert "no key" in str(failure(username, client(client_certificate=certificate)))
    mismatched = client(client_certificate=certificate, client_key=other_key)
    assert "not a matching" in str(failure(username, mismatched))
