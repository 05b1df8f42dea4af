"""Findings and losses in words, the same for an audit, a plan and a diff."""
