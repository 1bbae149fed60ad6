"""What the differentially private forms share: noise, bounds, accounting, error bands and the self-check."""
