import json
from types import SimpleNamespace

import pytest

from okd_infra.cli.output_folder import CHECKSUMS_FILE, replace_output
from okd_infra.errors import UserError
from okd_infra.render import everything
from tests.cli.terminal import okd_infra
from tests.stacks import EXAMPLES, example_plan


def render(folder, *names, content="new"):
    replace_output(folder, dict.fromkeys(names, SimpleNamespace(content=content, mode=0o644)))


def listing(folder):
    return sorted(str(p.relative_to(folder)) for p in folder.rglob("*") if p.name != CHECKSUMS_FILE)


def test_render_writes_the_bytes_and_modes_of_the_plan(tmp_path):
    okd_infra(tmp_path, "render", "--out", "a/b", "--config-file", EXAMPLES[0]).check_returncode()
    files = everything(example_plan(EXAMPLES[0].stem))
    assert "install/install-config.yaml" in files
    for name, file in files.items():
        path = tmp_path / "a/b" / name
        assert (path.read_text(), path.stat().st_mode & 0o777) == (file.content, file.mode)


def test_stale_files_go_and_the_users_stay(tmp_path):
    render(tmp_path, "gone/deep/a", "kept/b", "c", content="old")
    (tmp_path / "kept/notes").write_text("mine")
    render(tmp_path, "c")
    assert listing(tmp_path) == ["c", "kept", "kept/notes"]
    assert (tmp_path / "c").read_text() == "new"


@pytest.mark.parametrize("name", ["stale", "current", "added"])
def test_a_file_that_the_user_wrote_stops_all_writing(tmp_path, name):
    render(tmp_path, "stale", "current", "other", content="old")
    (tmp_path / name).write_text("mine")
    with pytest.raises(UserError, match=f"\n    {name}\n  move them away"):
        render(tmp_path, "current", "added", "other")
    assert [(tmp_path / file).read_text() for file in (name, "other")] == ["mine", "old"]


def test_nothing_outside_the_folder_is_touched(tmp_path):
    out = tmp_path / "out"
    render(tmp_path, "outside")
    render(out, "a")
    (out / "link").symlink_to(tmp_path)
    with pytest.raises(UserError, match="link/b"):
        render(out, "link/b")
    (checksum,) = json.loads((out / CHECKSUMS_FILE).read_text()).values()
    (out / CHECKSUMS_FILE).write_text(json.dumps({"../outside": checksum}))
    with pytest.raises(UserError, match="outside"):
        render(out, "a")
    assert (tmp_path / "outside").exists()


def test_a_file_in_the_folders_place_is_explained(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(UserError, match="cannot be written: Not a directory"):
        render(tmp_path / "out", "a")
