"""Every byte that each example renders. `UPDATE_GOLDEN=1 pytest tests/render/test_golden.py`
rewrites the files in golden/; read the diff before committing it."""

import os
from pathlib import Path

import pytest

from okd_infra.render import everything

from .stacks import LABS, plan_of

GOLDEN = Path(__file__).with_name("golden")


@pytest.mark.parametrize("lab", LABS)
def test_rendering_is_unchanged(lab):
    rendered = "\n".join(
        f"==> {path} ({file.mode:o} {file.group}) <==\n{file.content}"
        for path, file in sorted(everything(plan_of(*LABS[lab])).items())
    )
    golden = GOLDEN / f"{lab}.txt"
    if os.environ.get("UPDATE_GOLDEN"):
        golden.write_text(rendered)
    assert rendered == golden.read_text()
