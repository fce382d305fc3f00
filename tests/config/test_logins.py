"""What OpenShift and Argo CD take, `check` takes. mistakes/logins.txt has what they refuse."""

import subprocess

import pytest

from okd_infra.config.keys import PLACEHOLDER_PUBLIC_KEY as KEY
from okd_infra.config.models import Secrets
from okd_infra.config.stackfile import Document
from okd_infra.render.addons import login
from tests.render.stacks import private_key
from tests.stacks import plan_of, problems_of, settings
from tests.testbed import tools


def problems(changes, key="", **options):
    found = problems_of(Document("stack", settings(changes)), **options)
    return [problem.message for problem in found if problem.key.startswith(key)]


@pytest.mark.parametrize(
    "ldap",
    [
        {"bindDn": "okd@corp.example"},
        {"bindDn": "CORP\\okd"},
        {"bindDn": "CN=Doe\\, Jane,OU=Service Accounts,DC=corp"},
        {"groupsDn": "OU = Groups ,  2.5.4.10=Lab"},
        {"url": "ldap://dc1.corp.example:3268"},
        {"url": "LDAPS://[2001:db8::1]:636/?uid"},
        {"url": "ldaps://ipa/ou=Our People,dc=a?uid,mail?base"},
        {"url": "ldaps://ipa/dc=a???(&(objectClass=user)(!(flags:1.2.840.113556.1.4.803:=2)))"},
        {"url": "ldaps://ipa/dc=a?uid?one?%28memberOf=cn=a\\28b\\29,dc=a%29?x-optional"},
        {"url": "ldap://ipa/dc=a", "insecure": "yes"},
        {"groupsDn": "dc=a", "groupMembers": "memberuid"},
    ],
    ids=str,
)
def test_a_directory_that_openshift_takes(ldap):
    assert problems({"login.ldap": {"url": "ldaps://ipa/dc=a"} | ldap}) == []


def test_an_attribute_in_another_case_still_names_the_user():
    plan = plan_of({"login.ldap.url": "ldaps://ad/dc=a?samaccountname"})
    [provider] = login.request(plan, Secrets())["providers"]
    assert "sAMAccountName" in provider["ldap"]["attributes"]["preferredUsername"]


@pytest.mark.parametrize(
    "repo",
    [
        "https://github.com/me/tree/",
        "https://gitlab.com/a/b/c/lab",
        "https://git.lab.test/git/team/src/lab",
        "https://git.lab.test/a/b/tree/lab.git",
        "https://corp@dev.azure.com/corp/Our%20Lab/_git/okd",
        "http://git.lab.test:3000/lab.git",
        "git@github.com:me/lab.git",
        "ssh://git@ssh.github.com:443/me/lab.git",
    ],
)
def test_a_repository_that_argo_cd_takes(repo):
    assert problems({"gitops.repo": repo}) == []


@pytest.mark.parametrize("names", ["[git.test]:2222", "other,[*.test]:2222"])
def test_host_keys_are_taken_as_ssh_keyscan_prints_them(names):
    printed = f"# git.test:2222 SSH-2.0-Go\n{names} {KEY}\n\n"
    given = {"gitops": {"repo": "ssh://git@git.test:2222/lab", "knownHosts": printed}}
    assert problems(given) == []
    assert plan_of(given).settings.gitops.known_hosts == (f"{names} {KEY}",)


def test_a_hashed_host_name_is_recognized(tmp_path):
    tools.require("ssh-keygen")
    (file := tmp_path / "known_hosts").write_text(f"git.test {KEY}\n")
    subprocess.run(["ssh-keygen", "-H", "-f", file], check=True, capture_output=True)
    given = {"gitops.knownHosts": file.read_text()}
    assert problems(given | {"gitops.repo": "git@git.test:lab"}) == []
    assert "no key of other.test" in problems(given | {"gitops.repo": "git@other.test:lab"})[0]


def test_the_credentials_must_suit_the_repositorys_url():
    def said(repo, credentials):
        given = {"gitops.repo": repo, "gitopsCredentials": credentials}
        return "".join(problems(given, "gitopsCredentials", live=True))

    ssh, https = "git@github.com:me/lab", "https://github.com/me/lab"
    assert said(ssh, private_key()) == said(https, "me:token") == said(https, None) == ""
    assert f"is a token, and {ssh} needs a private key" in said(ssh, "me:token")
    assert f"is a private key, and {https} needs USER:TOKEN" in said(https, private_key())
    assert "is not set" in said(ssh, None)
