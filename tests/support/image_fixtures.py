"""Small images cut from the real one. Some storage drivers read a whole image at each build step."""

import uuid
from contextlib import suppress

import pytest
from docker.errors import NotFound

from tests.support.sandboxes import Capture, run

_CUT = """
programs=$(for name in $1; do command -v /usr/bin/$name; done)
libraries=$(ldd $programs | grep -v ':$' | grep -o '/[^ ]*' | sort -u)
tar -ch --hard-dereference /bin/sh $programs $libraries \\
    /etc/passwd /etc/os-release /etc/gitconfig /etc/ssl/certs/ca-certificates.crt /var/lib/dpkg/status
"""


@pytest.fixture
def small_image(engine):
    """`await small_image("git socat", "ENV A=1")`: an image of a shell, these programs and settings."""
    made = []

    async def make(programs, *changes):
        tar, tag = Capture(), uuid.uuid4().hex
        argv = ("sh", "-ec", _CUT, "sh", f"env cat ln mkdir rm {programs}")
        result = await run(engine, "", argv=argv, stdout=tar)
        assert result.code == 0, result.err
        engine.daemon.api.import_image_from_data(bytes(tar.data), "covey-test", tag, list(changes))
        made.append(f"covey-test:{tag}")
        return made[-1]

    yield make
    for name in made:
        # A failed build leaves untagged layers on top, which would outlive the image.
        base = engine.image(name).id
        for layer in engine.daemon.api.images(filters={"dangling": True}, quiet=True):
            with suppress(NotFound):
                if base in (step["Id"] for step in engine.daemon.api.history(layer)):
                    engine.daemon.api.remove_image(layer)
        engine.daemon.api.remove_image(name)
