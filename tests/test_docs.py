"""The manual's `console` blocks are run, page by page, on the example models. Output that they show must be true."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from onnxfit.cli import main

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"
TUTORIAL = DOCS / "tutorial.md"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.glob("*.md"))]
write_models = runpy.run_path(ROOT / "examples" / "models.py")["write_models"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def name_of(page):
    return page.name


def run_commands(page):
    for entry in re.split(r"^\$ ", "".join(blocks(page, "console")).replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        command, *shown = entry.strip().splitlines()
        program, *arguments = shlex.split(command, comments=True)
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert program == "onnxfit"
        assert result.exit_code == bool(re.search(r"^(error|breaking)\b", result.stdout, re.MULTILINE)), result.output
        printed = iter(result.output.splitlines())
        assert all(line in printed for line in shown if line.strip() not in ("", "...")), result.output


def run_python(page, capsys):
    capsys.readouterr()
    code = "\n".join(blocks(page, "python"))
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if page != TUTORIAL and blocks(page, "console")], ids=name_of)
def test_commands(page, tmp_path, monkeypatch):
    write_models(tmp_path)
    monkeypatch.chdir(tmp_path)
    run_commands(page)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", DOCS / "python.md", DOCS / "pytorch.md", DOCS / "verifying.md"], ids=name_of
)
def test_python(page, tmp_path, monkeypatch, capsys):
    write_models(tmp_path)
    monkeypatch.chdir(tmp_path)
    run_python(page, capsys)


def test_the_tutorial_works_in_an_empty_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run_python(TUTORIAL, capsys)
    run_commands(TUTORIAL)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def links(page):
    """The file and the anchor of each local link or image."""
    for target in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links(page):
    for file, anchor in links(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file), f"{file.name} has no #{anchor}"


def test_the_readme_links_to_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {file for file, _ in links(readme)} == {readme}


@pytest.mark.parametrize("name", main.commands)
def test_the_examples_in_help_parse(name):
    command = main.commands[name]
    examples = re.findall(rf"^ +onnxfit {name} (.*)$", CliRunner().invoke(main, [name, "--help"]).output, re.MULTILINE)
    assert examples
    for example in examples:
        command.make_context(name, shlex.split(example))
