import sys

from benchmarks.machine import use_one_thread

use_one_thread()

from benchmarks.command import main  # noqa: E402

main(sys.argv[1:])
