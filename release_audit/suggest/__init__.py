"""Searches for forms that would pass, and says what each costs.

Forms are screened by quick estimates. The best are then built and put before the real attackers,
since H3 cells do not nest and risk does not always fall as a form gets coarser.
"""
