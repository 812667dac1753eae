"""What the Python jobs share. The tests find a line by its comment in angle brackets."""

import faulthandler
import json
import os
import sys
import time

MIB = 1 << 20

# A hung job must give the card back before the next test starts, and say where it hung.
MOST_SECONDS = 100


def check(status):
    if status:
        raise RuntimeError(f"the call gave {status}")


def say(**facts):
    print(json.dumps(facts), flush=True)


def finish(**facts):
    """Ends without Python's clean-up, so that the report's live set is the one described."""
    say(**facts)
    os._exit(0)


def let_the_collector_sample():
    time.sleep(1.5)


def run(scenarios):
    faulthandler.dump_traceback_later(MOST_SECONDS, exit=True)
    scenarios[sys.argv[1]](*sys.argv[2:])
