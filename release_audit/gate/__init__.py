"""The gate: evidence from each attacker, the verdict, the ledger, and the publisher that enforces them."""
