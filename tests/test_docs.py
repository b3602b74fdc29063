"""The manual's examples run, and its links lead somewhere."""

import os
import re
import socket
from pathlib import Path

import pytest
from support import run_python

import stateless_rng as sr

ROOT = Path(__file__).parents[1]
pages = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)


@pages
def test_examples(page, tmp_path, monkeypatch):
    """A page's `python` blocks run in order, as one program. `py` blocks need more hardware."""
    code = "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
    for module in {"torch", "dask"} & set(re.findall(r"\w+", code)):
        pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))  # loopback
    result = run_python(code, PYTHONPATH=os.path.dirname(os.path.dirname(sr.__file__)))
    assert result.returncode == 0, result.stderr


@pages
def test_links(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
