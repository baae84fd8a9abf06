"""Table writers, the plot style, the claims ledger and the HTML page."""
