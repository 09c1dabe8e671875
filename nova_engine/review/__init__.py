"""The review queue, which chooses the places that the user should look at next."""
