"""Signs that this process is getting on with its work, for a watchdog to read.

Any loop that may run for minutes calls `beat` as it goes round.
"""

beats = 0


def beat() -> None:
    global beats
    beats += 1
