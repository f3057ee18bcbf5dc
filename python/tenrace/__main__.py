"""The `tenrace` command, as the wheel carries it."""

import signal
import sys

from tenrace._tenrace import _command


def main() -> int:
    # Python's own handler would wait for the command to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _command(["tenrace", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
