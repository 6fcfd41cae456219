import pytest

from runner.base.errors import UsageError
from runner.config.settings import Project
from runner.forges.connect import address_of
from runner.forges.interface import ApiAddress

LAB, HUB = "https://git.test/api/v4", "https://api.github.com"
SUB = "https://git.test/lab/api/v4"


@pytest.mark.parametrize(
    ("forge", "url", "api_url", "api", "path"),
    [
        ("gitlab", "https://git.test/team/shop.git", None, LAB, "team/shop"),
        ("gitlab", "https://me@Git.Test/a/b/shop/", None, LAB, "a/b/shop"),
        ("gitlab", "git@git.test:a/b/shop.git", None, LAB, "a/b/shop"),
        ("gitlab", "git.test:/team/shop.git", None, LAB, "team/shop"),
        ("gitlab", "ssh://git@git.test:2222/team/shop.git", None, LAB, "team/shop"),
        ("gitlab", "http://[::1]:8080/team/shop", None, "http://[::1]:8080/api/v4", "team/shop"),
        ("gitlab", "https://git.test/lab/team/shop.git", SUB + "/", SUB, "team/shop"),
        ("gitlab", "https://git.test/labs/shop.git", SUB, SUB, "labs/shop"),
        ("gitlab", "git@git.test:lab/shop.git", "https://git.test/lab", SUB, "lab/shop"),
        ("github", "https://github.com/team/shop", None, HUB, "team/shop"),
        ("github", "ssh://git@ssh.github.com:443/team/shop.git", None, HUB, "team/shop"),
        ("github", "git@hub.test:team/shop.git", None, "https://hub.test/api/v3", "team/shop"),
        ("github", "acme@acme.ghe.com:team/shop.git", None, "https://api.acme.ghe.com", "team/shop"),
        ("github", "git@alias:team/shop.git", HUB + "/", HUB, "team/shop"),
    ],
)
def test_every_spelling_of_a_url_leads_to_its_api(forge, url, api_url, api, path):
    project = Project.model_construct(name="shop", url=url, forge=forge, api_url=api_url)
    assert address_of(project) == ApiAddress(api, path)


@pytest.mark.parametrize(
    "url",
    ["/srv/shop", "file:///srv/a/b", "https://h.test/shop", "https://h.test/a/..", "https://h.test/a/b/c"],
)
def test_a_url_without_a_server_and_a_repository_is_explained(url):
    with pytest.raises(UsageError, match="url of project shop"):
        address_of(Project.model_construct(name="shop", url=url, forge="github"))
