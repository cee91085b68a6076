"""The command with a short watchdog timeout and a fake model. File names select its behavior."""

import logging
import os
import signal
import sys
import threading
import time
from pathlib import Path

from earwitness import ModelError, Segment, Transcript
from earwitness.batch.executors import process, ray, watchdog
from earwitness.batch.executors.pool import RemoteWorker
from earwitness.batch.worker import BatchWorker
from earwitness.cli.main import main

TIMEOUT_SECONDS = 4


class FaultyTranscriber:
    def follow(self, sources, **options):
        for source in sources:
            behavior = source.stem
            is_first_attempt = not Path(f"{behavior}.pid").exists()
            Path(f"{behavior}.pid").write_text(str(os.getpid()))
            if behavior == "blocked" or (behavior == "blocked_once" and is_first_attempt):
                threading.Event().wait()
            elif behavior == "stopped_once" and is_first_attempt:
                os.kill(os.getpid(), signal.SIGSTOP)
            elif behavior == "model_error":
                raise ModelError("the GPU is out of memory")
            elif behavior == "long_silence":
                deadline = time.monotonic() + TIMEOUT_SECONDS + 2
                while time.monotonic() < deadline:
                    pass
            logging.getLogger("earwitness.fake").debug("decision for %s", behavior)
            logging.getLogger("earwitness.fake").warning("a repeated warning")
            logging.getLogger("another_library").debug("a foreign record")
            yield Transcript([Segment(0, 1, " Hello.", "en")], duration=1)


class FaultyWorker(RemoteWorker):
    transcriber = FaultyTranscriber()

    def load_model(self):
        if os.path.exists("slow_download"):
            os.remove("slow_download")
            time.sleep(TIMEOUT_SECONDS + 2)
        if os.path.exists("load_crash"):
            os._exit(3)


watchdog.TIMEOUT_SECONDS = int(os.environ.get("WATCHDOG_TIMEOUT", TIMEOUT_SECONDS))
process.RemoteWorker = ray.RemoteWorker = FaultyWorker
BatchWorker.transcriber = FaultyWorker.transcriber

if __name__ == "__main__":
    sys.exit(main())
