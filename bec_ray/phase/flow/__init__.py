"""The flow fit: the cores of a cold condensate, and their charges from Bernoulli's balance."""
