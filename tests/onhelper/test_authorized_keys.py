"""An authorized_keys file keeps all but the keys that are named."""

import pytest

from okd_infra.onhelper import authorized_keys

OLD, NEW, OTHER = (f"ssh-ed25519 AAAA{name}" for name in ("old", "new", "older"))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"{OLD}\n", f"{NEW}\n"),
        (f"{OTHER} ada\n{OLD} a comment", f"{OTHER} ada\n{NEW}\n"),
        (f'from="10.0.0.0/8",no-pty {OLD}\r\n', f'from="10.0.0.0/8",no-pty {NEW}\n'),
        (f"# {OLD}\n{OLD}\n{OLD} twice\n", f"# {OLD}\n{NEW}\n"),
        (f"#{NEW}\n# {NEW}\n", f"#{NEW}\n# {NEW}\n{NEW}\n"),
        (f"{NEW} kept\n{OLD}\n", f"{NEW} kept\n"),
    ],
)
def test_a_rotation_changes_only_its_own_lines(before, after):
    both = authorized_keys.with_key(before, NEW, [OLD])
    assert authorized_keys.lists(both, OLD) == authorized_keys.lists(before, OLD)
    assert authorized_keys.with_key(both, NEW, [OLD]) == both
    assert authorized_keys.without_keys(both, [OLD]) == after
