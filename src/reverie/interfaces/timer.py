"""The entry point of the system scheduler: runs `reverie dream --if-due` in the home directory given as argument.

The directory is an argument because not every scheduler can set an environment variable.
"""

import os
import sys

from reverie.interfaces.cli import main

if __name__ == "__main__":
    os.environ["REVERIE_HOME"] = sys.argv[1]
    main(["dream", "--if-due"])
