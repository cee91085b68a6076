"""The command, with workers that block in a long recording while a file named `block` exists.

So a test can kill one in the middle of its work, however the processes are scheduled.
"""

import os
import sys
import time

from earwitness import Progress
from earwitness.batch.executors import process, ray
from earwitness.batch.executors.pool import RemoteWorker
from earwitness.cli.main import main


class BlockingWorker(RemoteWorker):
    def run_tasks(self, batch):
        for message in super().run_tasks(batch):
            yield message
            event = message.event
            if isinstance(event, Progress) and event.bookmark and event.seconds > 20:
                while os.path.exists("block"):
                    time.sleep(0.01)


process.RemoteWorker = ray.RemoteWorker = BlockingWorker

if __name__ == "__main__":
    sys.exit(main())
