"""Runs inputs against rule sets, limits and extractors, and stores what came of it."""
