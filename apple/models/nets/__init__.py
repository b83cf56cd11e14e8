"""One trainer for any torch module. `base.Net` makes an architecture of it."""
