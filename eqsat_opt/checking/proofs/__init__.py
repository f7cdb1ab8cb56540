"""Proves elementwise and affine rules, and finds the rare inputs on which they fail. It needs z3."""
