"""What the panel, the command line and Python all call."""
