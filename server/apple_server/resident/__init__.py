"""What processes keep in memory between requests, and how a destruction gets it back."""
