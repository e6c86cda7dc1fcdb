"""Fitting clicks to the anatomy. `fitting` is the public call; `posterior` and `icp` are the batched engines.

anatomy → nearest, preparation → atlas ┐
frames → evidence → clicks ────────────┴→ tolerances → likelihood → search → sampling, centring → belief
"""
