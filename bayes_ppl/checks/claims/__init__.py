"""The forms that a claim may take, and the verdicts on those that are not a whole posterior."""
