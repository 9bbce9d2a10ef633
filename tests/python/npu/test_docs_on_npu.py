"""The code blocks of the docs that are marked as needing torch_npu."""

import pytest
from manual import NEEDS_NPU, PAGES, run_page, to_run


@pytest.mark.parametrize("page", [page for page in PAGES if to_run(page, NEEDS_NPU)], ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch):
    run_page(page, NEEDS_NPU, tmp_path, monkeypatch)
