"""Judging an adapted model without labels, and going back to an earlier one."""
