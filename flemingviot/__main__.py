"""`python -m flemingviot`."""

from flemingviot.cli import main

main()
