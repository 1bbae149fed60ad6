"""The eight attacker models: what each knows, and the exact search for everyone's smallest crowd."""
