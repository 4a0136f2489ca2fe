"""The prior table: user and default rows, their resolution, and the prior distributions."""
