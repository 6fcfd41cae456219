import subprocess
import sys

import pytest

LOG = "exec('logger.info(\"heard\")', {'__name__': 'runner.some_part', 'logger': logger})"


@pytest.mark.parametrize(("choice", "heard"), [("pass", False), ("logger.enable('runner')", True)])
def test_a_choice_made_before_the_runner_loads_holds(choice, heard):
    script = f"from loguru import logger; {choice}; import runner.base.logs; {LOG}"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert ("heard" in done.stderr) == heard
