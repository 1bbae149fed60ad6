"""Membership inference on counts (Pyrgelis, Troncoso and De Cristofaro 2018): is this person among those counted?"""
