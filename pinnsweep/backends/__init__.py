"""The `Objective` contract, and the back ends that fulfil it."""
