import sys

from benchmarks.command import main

main(["gpu", *sys.argv[1:]])
