"""`python -m das` is the command `das`."""

import sys

from das.cli import main

sys.exit(main())
