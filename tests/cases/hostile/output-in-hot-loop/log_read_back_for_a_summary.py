"""The log is flushed on each step, and read again while it is still open."""
import sys

LOG = "steps.csv"
log = open(LOG, "w")
for step in range(int(sys.argv[1])):
    log.write(f"{step}\n")
    log.flush()  # here  # unsafe
with open(LOG) as written:
    print(len(written.readlines()), "steps")
log.close()
