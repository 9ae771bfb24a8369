"""Which files -f, -R and -k read."""

import io
import json
import sys

import pytest
import yaml

from kubectl_secaudit.model.errors import InputError
from tests.builders import workload
from tests.workloads.helpers import load, names

WEB = workload("Deployment", "web")


def save(path, *objects):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump_all(objects))


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in ("app/a.yaml", "app/b.yml", "app/c.txt", "app/deep/d.yaml", "nest/in/e.yaml"):
        name = (tmp_path / path).stem
        save(tmp_path / path, workload("Job", name, metadata={"labels": {"id": name}}))
    (tmp_path / "app/f.json").write_text(json.dumps(workload("Job", "f")))
    (tmp_path / "app/empty.yaml").write_text("# nothing yet\n")
    return tmp_path


@pytest.mark.parametrize(
    "arguments",
    [
        "-f app",
        "-R -f app",
        "-f app/c.txt -f app/deep",
        "-f app/a.yaml,app/f.json",
        "-f app/*.y*ml",
        "-R -f . -l id,id!=a",
    ],
)
def test_reads_the_files_that_kubectl_reads(cluster, tree, arguments):
    words = arguments.split()
    answer = cluster.kubectl("create", "--dry-run=client", "-o", "name", *words)
    targets = load(
        files=tuple(words[n + 1] for n, word in enumerate(words) if word == "-f"),
        recursive="-R" in words,
        selector=words[-1] if "-l" in words else None,
    )
    assert names(targets) == sorted(answer.out.replace("job.batch", "Job").split())


def test_standard_input_is_kept_byte_for_byte(tree, monkeypatch):
    piped = yaml.safe_dump(WEB).encode("utf-16")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
    targets = load(files=("-", "app/a.yaml"))
    assert names(targets) == ["Deployment/web", "Job/a"]
    assert targets.raw_input == (piped, (tree / "app/a.yaml").read_bytes())


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"files": ("absent.yaml",)}, "Cannot read absent.yaml: No such file"),
        ({"files": ("nest",)}, "Add -R"),
        ({"files": ("app/empty.yaml",)}, "no Kubernetes object in app/empty.yaml"),
        ({"files": ("-", "-")}, "only once"),
        ({"files": ("https://example.invalid/a.yaml",)}, "does not fetch URLs"),
        ({"files": ("app",), "kustomize": "app"}, "-k cannot be combined"),
        ({"files": ("app",), "selector": "a in b"}, "not a label requirement"),
        ({}, "--offline reads only files"),
    ],
)
def test_bad_flags(tree, flags, words):
    with pytest.raises(InputError, match=words):
        load(**flags)


def test_a_selector_that_matches_nothing_is_a_note(tree):
    targets = load(files=("app",), selector="id=none")
    assert targets.coverage.notes == ("No object in the input matches the selector.",)


def test_kustomize(tree, kubectl, monkeypatch):
    monkeypatch.setenv("PATH", str(kubectl.parent))
    head = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}
    save(tree / "app/kustomization.yaml", {**head, "resources": ["a.yaml"], "namePrefix": "prod-"})
    assert names(load(kustomize="app")) == ["Job/prod-a"]
    with pytest.raises(InputError, match="give its folder to -k"):
        load(files=("app",))
    with pytest.raises(InputError, match="kustomize cannot build nest: unable to find"):
        load(kustomize="nest")
    monkeypatch.setenv("PATH", str(tree))
    with pytest.raises(InputError, match="needs kubectl or kustomize"):
        load(kustomize="app")
