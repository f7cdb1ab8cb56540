"""Gives the points of a loop nest to blocks and threads, and says how each array reaches them."""
