import sys

from earwitness.cli.main import main

sys.exit(main())
