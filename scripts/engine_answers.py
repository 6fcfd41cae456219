"""Exits 0 where an engine answers (with --image: and has the image), and else says why not."""

import sys

from runner.backends.docker.daemon import Daemon
from runner.base.errors import CoveyError
from runner.install.recipe import image_tag

try:
    daemon = Daemon()
    daemon.describe()
    if "--image" in sys.argv and not daemon.inspect_image(image_tag()):
        sys.exit("The image is not built.")
except CoveyError as error:
    sys.exit(str(error))
