"""The `scalecast` command."""

import importlib.util
import os
import signal
import sys
from pathlib import Path

from ._program import command_line


def main() -> None:
    # Many GPU hosts have cuDNN and NCCL only inside PyTorch's Python packages. A measured script finds its own.
    nvidia = importlib.util.find_spec("nvidia") if sys.argv[1:2] != ["measure"] else None
    folders = [
        str(at) for root in (nvidia and nvidia.submodule_search_locations) or [] for at in Path(root).glob("*/lib")
    ]
    if folders:
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *folders]))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    words = command_line(sys.argv[1:])
    os.execv(words[0], words)


if __name__ == "__main__":
    main()
