import os
import re
import subprocess
import sys

import pytest

from tests.generated_docs import DOCS, regenerate

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]


@pytest.mark.parametrize("name", ["compatibility.md", "configuration.md"])
def test_generated_tables_match_the_code(name):
    text = (DOCS / name).read_text()
    assert "<!-- generated: " in text
    assert regenerate(text) == text, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_architecture_names_files_and_classes_that_exist():
    text, package = (DOCS / "architecture.md").read_text(), DOCS.parent / "kbroker"
    paths = set(re.findall(r"`([\w/]+(?:/|\.py))`", text))
    assert {p for p in paths if not ((package / p).exists() or (DOCS.parent / p).exists())} == set()
    words = {
        word for file in package.rglob("*.py") for word in re.findall(r"\w+", file.read_text())
    }
    names = re.findall(r"`([A-Z]\w+)(?:\.(\w+))?`", text)
    assert len(paths) > 50 and len(names) > 20
    assert {word for name in names for word in name if word} - words == set()


def test_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("number", [0, 1])
def test_embedding_examples_run(number, tmp_path):
    code = _blocks((DOCS / "embedding.md").read_text())[number]
    assert _run(["-c", code], tmp_path).stdout == "0\n"


def test_readme_examples_pass_as_tests(tmp_path):
    for number, code in enumerate(_blocks(PAGES[0].read_text())):
        (tmp_path / f"test_example_{number}.py").write_text(code)
    assert "2 passed" in _run(["-m", "pytest", "-q"], tmp_path).stdout


def _blocks(text, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def _run(arguments, folder):
    result = subprocess.run(
        [sys.executable, *arguments], cwd=folder, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result


_PRELUDE, *_WAYS = (DOCS / "consuming.md").read_text().split("\n## ")


@pytest.mark.parametrize("section", _WAYS, ids=lambda section: section.partition("\n")[0])
def test_each_way_to_consume_prints_what_it_says(section, kafka_broker, tmp_path, monkeypatch):
    monkeypatch.setenv("KBROKER_BOOTSTRAP", kafka_broker.bootstrap_servers)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    for script in _blocks(section, "sh"):
        subprocess.run(["sh", "-ec", script], check=True)
    (code,) = _blocks(section)
    printed = _run(["-c", _blocks(_PRELUDE)[0] + code], tmp_path).stdout
    assert printed == re.findall(r"print\(.*  # (.*\n)", code)[0]
