"""Train ORBoostCV on three quarters of the rows, and report on the rest.

This is `orboost fit`, with only its scores printed. With no arguments it uses generated data.
"""

import sys

from orboost._cli.main import main

if __name__ == "__main__":
    main(["fit", *sys.argv[1:]], is_brief=True)
