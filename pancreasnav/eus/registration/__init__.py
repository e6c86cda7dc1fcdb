"""Fitting clicks to the anatomy. `fitting` is the public call; `posterior` and `icp` are the batched engines.

anatomy → nearest, unlabelled, preparation → atlas ┐
frames → evidence → clicks ────────────────────────┴→ tolerances → likelihood
likelihood → search → sampling, centring → misreadings, belief
"""
