import sys

from apple_clients.cli import main

if __name__ == "__main__":
    sys.exit(main())
