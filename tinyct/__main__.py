import sys

from tinyct.cli import main

sys.exit(main())
