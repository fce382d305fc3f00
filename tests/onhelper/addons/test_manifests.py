import stat

from okd_infra.onhelper import paths
from okd_infra.onhelper.addons import manifests


def test_manifests_are_parsed_after_a_reboot_has_emptied_run(helper):
    helper.program("oc", """echo '{"kind": "Namespace"}'""")
    paths.JOBS.rmdir()
    assert manifests.parsed("kind: Namespace") == [{"kind": "Namespace"}]
    assert stat.S_IMODE(paths.JOBS.stat().st_mode) == 0o700
